import pytest


@pytest.fixture(autouse=True)
def quick(no_figures):
    """None of these tests draws."""

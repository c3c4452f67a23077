"""Comparisons with other libraries on real checkpoints and data: pytest -m peers.

The peers are imported inside fixtures and tests, so the quick tests never need them, and nothing
here can skip.
"""

import pytest


@pytest.fixture(scope="session")
def transformers():
    import transformers

    transformers.logging.set_verbosity_error()
    return transformers


@pytest.fixture(scope="session")
def torch():
    import torch

    return torch

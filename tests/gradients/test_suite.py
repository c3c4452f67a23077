import pytest

from minibert.gradcheck.suite import all_cases, check_case


@pytest.mark.parametrize("case", list(all_cases(seed=1)), ids=lambda case: case.name)
def test_gradients(case):
    report = check_case(case)
    assert report.error <= 1e-6, report

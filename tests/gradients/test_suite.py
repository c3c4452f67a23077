import pytest

import minibert
from minibert.gradcheck.suite import all_cases


@pytest.mark.parametrize("case", list(all_cases(seed=1)), ids=lambda case: case.name)
def test_gradients(case):
    every_element = case.name == "pretraining loss"
    report = minibert.check_gradients(
        case.function, *case.args, samples=500 if every_element else 24
    )
    assert report.error <= 1e-6, report

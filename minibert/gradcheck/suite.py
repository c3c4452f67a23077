"""The gradient-check suite: every operation, block and whole loss, BERT's and its relatives'."""

from collections.abc import Iterator
from itertools import chain

from minibert.gradcheck.cases import Case, Sizes, operation_cases
from minibert.gradcheck.checker import check_gradients
from minibert.gradcheck.model_cases import block_cases, loss_cases
from minibert.gradcheck.relative_cases import relative_cases
from minibert.gradcheck.report import Report, Reports


def all_cases(seed: int = 0) -> Iterator[Case]:
    return chain(
        operation_cases(Sizes(), seed), block_cases(seed), loss_cases(seed), relative_cases(seed)
    )


def check_all_gradients(*, seed: int = 0, samples: int = 8) -> Iterator[Report]:
    """Check the library's own backward passes, or those that `use` has put in their place.

    The result yields a report for each, and is true if all of them pass. `samples` is as in
    `check_gradients`.
    """
    return Reports(check_case(case, seed, samples) for case in all_cases(seed))


def check_case(case: Case, seed: int = 0, samples: int = 8) -> Report:
    """A case's parameters are random already."""
    name, function, args = case
    return check_gradients(function, *args, name=name, samples=samples, randomize=False, seed=seed)

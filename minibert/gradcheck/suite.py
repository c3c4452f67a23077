"""The gradient-check suite: every operation, every block, and every task's whole loss."""

from collections.abc import Iterator
from itertools import chain

from minibert.gradcheck.cases import Case, Sizes, operation_cases
from minibert.gradcheck.checker import check_gradients
from minibert.gradcheck.model_cases import block_cases, loss_cases
from minibert.gradcheck.report import Report


def all_cases(seed: int = 0) -> Iterator[Case]:
    return chain(operation_cases(Sizes(), seed), block_cases(seed), loss_cases(seed))


def check_all_gradients(*, seed: int = 0, samples: int = 8) -> Iterator[Report]:
    """Check the library's own backward passes, or those that `use` has put in their place.

    A whole model has many tensors, so only `samples` elements of each are tried there.
    """
    for name, function, args in all_cases(seed):
        whole_model = name.endswith(("loss", "head", "pooler", "states"))
        tried = samples if whole_model else max(samples, 200)
        yield check_gradients(function, *args, name=name, samples=tried, seed=seed)

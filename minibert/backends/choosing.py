"""`use`, and what the code inside its block may ask about the choice."""

import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from minibert.arrays import Array
from minibert.backends.loading import backend_named, check_first_use, resolve
from minibert.messages import MinibertError, log
from minibert.swapping import REFERENCES, Choice, Operation, choosing, current_choice, in_place_of

if TYPE_CHECKING:
    from minibert_kernels.backend import Backend


def use(
    backend: str | None = None, *, precision: str | None = None, **replacements: Operation
) -> AbstractContextManager[str]:
    """Run a block on a backend, with single operations replaced, or both.

    `with use("cpu"):` swaps all the hot paths, and `with use(softmax=mine):` swaps one. Blocks
    nest, and your own replacements outrank a backend's. Yields the backend's name.
    `precision="mixed"` computes the products and attention on 16-bit numbers. On the CPU,
    `precision="int8"` runs the linear layers in 8-bit integers, for inference.
    """
    entered: list[bool] = []
    block = _block(backend, precision, replacements, entered)
    weakref.finalize(block, _warn_unless, entered).atexit = False
    return block


def _warn_unless(entered: list[bool]) -> None:
    if not entered:
        log.warning("minibert.use(...) does nothing by itself; write `with minibert.use(...):`.")


@contextmanager
def _block(
    backend: str | None,
    precision: str | None,
    replacements: dict[str, Operation],
    entered: list[bool],
) -> Iterator[str]:
    entered[:] = [True]
    for name, replacement in replacements.items():
        if name not in REFERENCES:
            known = ", ".join(sorted(REFERENCES))
            raise MinibertError(f"No operation is called {name!r}; these can be swapped: {known}.")
        if not callable(replacement):
            raise MinibertError(f"The replacement for {name} must be a function.")
    outer = current_choice()
    chosen = current_backend() if backend is None else resolve(backend)
    precision = precision or (outer.precision if chosen.name == outer.backend else "float32")
    if precision not in chosen.kernels:
        raise MinibertError(
            f"On the {chosen.name} backend, --precision must be {' or '.join(chosen.kernels)}, not "
            f"{precision!r}; `minibert info` lists each backend's precisions."
        )
    check_first_use(chosen, precision)
    own = {**outer.own} | {name: in_place_of(name, f) for name, f in replacements.items()}
    with choosing(Choice(chosen.name, precision, chosen.kernels[precision], own)):
        yield chosen.name


def current_backend() -> "Backend":
    return backend_named(current_choice().backend)


def current_precision() -> str:
    return current_choice().precision


def current_rounding() -> str:
    """What the current precision means on the current backend, such as "bfloat16"."""
    return current_backend().rounding(current_precision())


def require_gradients(job: str) -> None:
    if current_rounding() == "int8":
        raise MinibertError(f"--precision int8 is for inference, so {job} needs another.")


def place(x: Array) -> Array:
    """x, where the current backend's arrays live."""
    return current_backend().place(x)


def to_host(x: Any) -> Array:
    """A NumPy array. From a GPU, this waits until all the work so far is done."""
    return x.get() if on_device(x) else np.asarray(x)


def on_device(x: Any) -> bool:
    return hasattr(type(x), "__cuda_array_interface__")


def finite(outputs: Any) -> Array:
    """A model's outputs, on the host. A NaN is never passed on as an answer."""
    outputs = to_host(outputs)
    if not np.isfinite(outputs).all():
        raise MinibertError("The model's output is not finite: its weights are damaged.")
    return outputs

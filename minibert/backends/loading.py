"""Find a backend by its name, or say why it does not work here."""

import importlib
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING

from minibert.messages import MinibertError, listed, log
from minibert.swapping import Choice, choosing

if TYPE_CHECKING:
    from minibert_kernels.backend import Backend

# Each module's `load()` returns its Backend, or raises with the cause and the remedy.
BACKENDS = {
    "numpy": "minibert_kernels.backend",
    "cpu": "minibert_kernels.cpu",
    "cuda": "minibert_kernels.cuda",
    "emulator": "minibert_kernels.emulator",
}
_DEVICES, _HOST = ("cuda",), "cpu"  # "auto" takes the first of these that works
# A device's first use of a precision calls these with both names. They raise at a wrong answer.
FIRST_USE_CHECKS: list[Callable[[str, str], None]] = []
_checked: dict[tuple[str, str], str] = {}  # what they found wrong, if anything
_loaded: dict[str, "Backend"] = {}
_broken: dict[str, str] = {}  # what is there and does not work, with the reason
_warned: set[str] = set()


def backend_named(name: str) -> "Backend":
    """That very backend, or a MinibertError."""
    if name not in BACKENDS:
        choices = listed(["auto", *BACKENDS])
        raise MinibertError(f"There is no backend {name!r}; choose one of {choices}.")
    if name not in _loaded and name not in _broken:
        try:
            _loaded[name] = backend = importlib.import_module(BACKENDS[name]).load()
        except (ImportError, OSError, ValueError) as error:
            raise MinibertError(f"The {name} backend is unavailable: {error}") from error
        if problem := _first_use_problem(backend, "float32"):
            _broken[name] = problem
            del _loaded[name]
    if name in _broken:
        raise MinibertError(f"The {name} backend is unavailable: {_broken[name]}")
    return _loaded[name]


def check_first_use(backend: "Backend", precision: str) -> None:
    if problem := _first_use_problem(backend, precision):
        raise MinibertError(f"On the {backend.name} backend, --precision {precision}: {problem}")
    if reason := backend.why_no_faster(precision):
        _warn_once(f"--precision {precision} rounds as usual, but will not be faster: {reason}.")


def _first_use_problem(backend: "Backend", precision: str) -> str:
    key = backend.name, precision
    if backend.on_device and key not in _checked:
        _checked[key] = ""  # the checks use the backend, so it must count as checked already
        try:
            with choosing(Choice()):  # without the user's replacements
                for check in FIRST_USE_CHECKS:
                    check(*key)
        except Exception as error:
            _checked[key] = backend.explain(error)
    return _checked.get(key, "")


def resolve(name: str) -> "Backend":
    """The backend that runs when a user asks for `name`, which may be "auto".

    The host's kernels give the reference's answers sooner, so the reference stands in for them.
    """
    for device in _DEVICES if name == "auto" else ():
        try:
            return backend_named(device)
        except MinibertError as error:
            if device in _broken:  # a GPU that fails is worth a warning, and having none is not
                _warn_once(str(error))
    if name not in ("auto", _HOST):
        return backend_named(name)
    try:
        return backend_named(_HOST)
    except MinibertError as error:
        if name == _HOST and isinstance(error.__cause__, ValueError):  # the user's own setting
            raise
        _warn_once(f"{str(error).rstrip('.')}. The NumPy reference runs instead, more slowly.")
        return backend_named("numpy")


def exactly(name: str) -> "Backend":
    """The same with no stand-in, for checks and timings: they must be of what was asked for."""
    return resolve(name) if name == "auto" else backend_named(name)


def launcher() -> ModuleType:
    """What mpiexec has told this process."""
    return importlib.import_module("minibert_kernels.launcher")


def _warn_once(message: str) -> None:
    if message not in _warned:
        _warned.add(message)
        log.warning(message)

"""One folder has one writer."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from minibert.messages import MinibertError

_LOCK = ".minibert.lock"


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Hold a folder for a block. The system lets go of it if the process is killed."""
    from filelock import FileLock, Timeout

    lock = FileLock(folder / _LOCK)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except Timeout:
        raise MinibertError(
            f"{folder} is in use by another run; wait for that one, or choose another folder."
        ) from None
    except OSError as error:
        raise MinibertError(f"Cannot write in {folder}: {error.strerror or error}.") from error
    try:
        yield
    finally:
        lock.release()
        with suppress(OSError):
            (folder / _LOCK).unlink()


def require_no_writer(folder: Path) -> None:
    if (folder / _LOCK).exists():
        with sole_writer(folder):
            pass

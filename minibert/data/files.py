"""Write files so that a crash, or a full disk, loses nothing."""

import filecmp
import itertools
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

from minibert.messages import MinibertError, log

PathLike: TypeAlias = str | os.PathLike[str]


@contextmanager
def atomic(path: Path, *, keep_old: bool = False) -> Iterator[Path]:
    """Yield a scratch path to write to. It becomes `path` once it is whole and on the disk.

    With `keep_old`, a different file that is already there is renamed, not replaced.
    """
    scratch = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        if keep_old and path.exists() and not filecmp.cmp(path, scratch, shallow=False):
            set_aside(path)
        os.replace(scratch, path)
    except OSError as error:
        raise MinibertError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        if scratch.exists():
            scratch.unlink()


def write_text(path: Path, text: str, *, keep_old: bool = False) -> None:
    with atomic(path, keep_old=keep_old) as scratch:
        scratch.write_bytes(text.encode("utf-8"))


def write_json(path: Path, content: Any, *, keep_old: bool = False) -> None:
    write_text(path, json.dumps(content, indent=2, allow_nan=False) + "\n", keep_old=keep_old)


def unused_name(path: Path) -> Path:
    """`path` if nothing is there, else the first free one of name-2, name-3, ..."""
    numbered = (path.with_stem(f"{path.stem}-{n}") for n in itertools.count(2))
    return next(name for name in itertools.chain([path], numbered) if not name.exists())


def set_aside(path: Path) -> None:
    moved = path.rename(unused_name(path))
    log.warning(f"{path} was in the way, and is now {moved.name}.")


def require_new(path: Path, overwrite: bool) -> None:
    if path.is_dir():
        raise MinibertError(f"{path} is a folder; give the name of a file to write.")
    if path.exists() and not overwrite:
        raise MinibertError(f"{path} already exists; choose another name, or pass --overwrite.")

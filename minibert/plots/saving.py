"""Figures as files, and as a notebook's output."""

import io
import warnings
from pathlib import Path
from typing import Any

from minibert.data.files import PathLike, atomic, write_text
from minibert.messages import MinibertError, log


def save(figure: Any, path: PathLike, *, overwrite: bool = False) -> None:
    """Write a figure in the format of the name's ending, or a page as HTML.

    A file in the way is kept, renamed, unless `overwrite` is set.
    """
    path = Path(path).expanduser()
    kind, is_page = path.suffix[1:].lower(), hasattr(figure, "html")
    if kind not in (known := ("html",) if is_page else ("png", "svg", "pdf", "jpg")):
        raise MinibertError(f"{path}: the name must end in .{' or .'.join(known)}.")
    if is_page:
        write_text(path, figure.html, keep_old=not overwrite)
        return
    with atomic(path, keep_old=not overwrite) as scratch:
        scratch.write_bytes(rendered(figure, kind, str(path)))


def rendered(figure: Any, kind: str = "png", name: str = "The figure", dpi: int = 130) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        figure.savefig(buffer, format=kind, dpi=dpi)
    if any("missing from" in str(warning.message) for warning in caught):
        log.warning(f"{name} shows boxes where no font has a character; install Noto Sans CJK.")
    return buffer.getvalue()

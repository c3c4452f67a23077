"""Read a checkpoint's JSON files and its lists of pieces. Programs write them, in UTF-8."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from minibert.messages import MinibertError


def read_json(path: Path) -> Any:
    require_fetched(path)
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise MinibertError(
            f"{path} is not valid JSON ({error}); mend it, or get a new copy."
        ) from None


def read_object(path: Path) -> dict[str, Any]:
    """A JSON object, or an empty one if the file is not there."""
    content = read_json(path) if path.exists() else {}
    if not isinstance(content, dict):
        raise MinibertError(f"{path} should hold a JSON object.")
    return content


def read_lines(path: Path) -> list[str]:
    """Nothing is stripped: one piece of the Chinese vocabulary is U+2028, a line separator."""
    require_fetched(path)
    try:
        return path.read_text(encoding="utf-8-sig").rstrip("\n").split("\n")
    except UnicodeDecodeError:
        raise MinibertError(
            f"{path} is cut off, or is not UTF-8; get a new copy, or save it as UTF-8."
        ) from None


def require_fetched(path: Path) -> None:
    if not path.is_file():
        raise MinibertError(f"{path} is missing; copy the model's whole folder again.")
    with path.open("rb") as file:
        if file.read(23) == b"version https://git-lfs":
            raise MinibertError(
                f"{path} is a Git LFS pointer, not the file itself; run `git lfs pull` there."
            )


def changed_setting(stored: Mapping[str, Any], usual: Mapping[str, Any]) -> str | None:
    """The first of `usual`'s keys that is set to something else, as "key=value"."""
    for key, value in usual.items():
        if stored.get(key) not in (None, {}, [], value):
            return f"{key}={stored[key]!r:.80}"
    return None

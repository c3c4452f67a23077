"""Read text files as people really save them, a line at a time."""

import codecs
import io
import itertools
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from minibert.data.names import Columns
from minibert.data.unpacking import open_bytes, require_whole
from minibert.messages import MinibertError, log, quoted

LONGEST_LINE = 10_000_000  # characters; also of a table's cell
_BLOCK = 1 << 16
_LINE_END = re.compile(r"\r(?:\r?\n)?")  # CR, CRLF, or the CR CR LF of csv.writer on Windows
_FAULT = "\udfff"  # stands for bytes that do not decode, so that their line can be named
codecs.register_error("minibert.fault", lambda error: (_FAULT, error.end))


class TextFile:
    """A file of text, perhaps gzipped. Iterate over it for (line number, line).

    A caller that offers --encoding passes its `columns`, where that choice is.
    """

    def __init__(self, path: Path, columns: Columns | None = None) -> None:
        require_file(path)
        require_whole(path)
        self.path = path
        self._remedy = "save it as UTF-8 text" + ", or give --encoding" * (columns is not None)
        self.encoding = str((columns or {}).get("encoding") or self._detected())

    def __iter__(self) -> Iterator[tuple[int, str]]:
        with self._open() as file:
            pieces = itertools.chain([""], iter(lambda: file.readline(LONGEST_LINE + 2), ""))
            lines = (b for a, b in itertools.pairwise(pieces) if a[-1:] + b != "\r\r\n")
            for number, line in enumerate(lines, 1):
                line = line.rstrip("\r\n")
                if len(line) > LONGEST_LINE:
                    raise too_long(f"{self.path}, line {number}")
                yield number, self._checked(line, number)

    def text(self, most: int = -1) -> str:
        """All of it, or at least the first `most` characters."""
        with self._open() as file:  # three characters may become one
            return self._checked(_LINE_END.sub("\n", file.read(3 * most)), 1)

    def json(self) -> Any:
        return parse_json(self.text(), self.path)

    @contextmanager
    def _open(self) -> Iterator[io.TextIOWrapper]:
        # Text mode breaks lines at LF, CRLF and CR, and unlike splitlines() at nothing else.
        with open_bytes(self.path) as raw:
            try:
                file = io.TextIOWrapper(raw, self.encoding, errors="minibert.fault", newline="")
            except LookupError:
                raise MinibertError(
                    f"There is no encoding {quoted(self.encoding)}; give --encoding a name such "
                    "as utf-8, cp1252 or gb18030."
                ) from None
            try:
                yield file
            except UnicodeError:  # of the file as a whole, such as UTF-16 without its mark
                raise MinibertError(
                    f"{self.path} is not {self.encoding}; {self._remedy}."
                ) from None

    def _checked(self, text: str, first_line: int) -> str:
        if (at := text.find(_FAULT)) >= 0:
            problem = f"is damaged, or is not {self.encoding}"
        elif first_line <= 100 and (at := text.find("\0")) >= 0:
            problem = "holds a zero byte, which text does not have"
        if at >= 0:
            line = first_line + text.count("\n", 0, at)
            raise MinibertError(f"{self.path}, line {line} {problem}; {self._remedy}.")
        return text.removeprefix("\ufeff").removesuffix("\x1a")

    def _detected(self) -> str:
        import chardet

        # chardet reads only so much, and a stretch of ASCII would tell it nothing.
        with open_bytes(self.path) as file:
            sample = block = file.read(_BLOCK)
            while block and block.isascii():
                block = file.read(_BLOCK)
            sample = (block or sample) + file.read(2 * _BLOCK)
        found = chardet.detect(
            sample, encoding_era=chardet.EncodingEra.MODERN_WEB, prefer_superset=True
        )
        if not found["encoding"] and found["mime_type"] != "application/octet-stream":
            raise MinibertError(f"{self.path} is {found['mime_type']}, not text; {self._remedy}.")
        encoding = found["encoding"] or "utf-8"  # chardet names none if there are control codes
        if not encoding.lower().startswith("utf") and not sample.isascii():
            shown = re.findall(r".{0,15}[^\0-\x7f].{0,25}", sample.decode(encoding, "replace"))
            log.warning(
                f"{self.path} is not UTF-8; reading it as {encoding}, which gives "
                f"{quoted(''.join(shown[:1]))}. If that is wrong, {self._remedy}."
            )
        return encoding


def parse_json(text: str, path: Path, first_line: int = 1) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        line, cause = first_line + getattr(error, "lineno", 1) - 1, getattr(error, "msg", error)
        raise MinibertError(f"{path}, line {line} is not valid JSON: {cause}.") from None


def too_long(where: str) -> MinibertError:
    return MinibertError(f"{where} has over {LONGEST_LINE:,} characters; break it into parts.")


def require_file(path: Path) -> None:
    if not path.is_file():
        problem = "is not a regular file" if path.exists() else "does not exist"
        raise MinibertError(f"{path} {problem}; check the path.")

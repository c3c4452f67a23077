"""Read text files as people really save them, a line at a time."""

import codecs
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from minibert.messages import MinibertError, log

LONGEST_LINE = 10_000_000  # characters
_BLOCK = 1 << 20
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",  # before UTF-16, whose mark it starts with
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive or an Office file",
    b"\x1f\x8b": "compressed with gzip",
    b"%PDF": "a PDF",
    b"\xd0\xcf\x11\xe0": "an old Office file",
    b"PAR1": "a Parquet file",
}


class TextFile:
    """A file whose encoding has been worked out. Iterate over it for (line number, line)."""

    def __init__(self, path: Path) -> None:
        require_file(path)
        self.path = path
        self.encoding = _find_encoding(path)

    def __iter__(self) -> Iterator[tuple[int, str]]:
        # Text mode turns CRLF and CR into LF, and unlike splitlines() breaks at nothing else.
        with self.path.open(encoding=self.encoding) as file:
            for number, line in enumerate(iter(lambda: file.readline(LONGEST_LINE + 1), ""), 1):
                line = line.removesuffix("\n")
                if len(line) > LONGEST_LINE:
                    raise MinibertError(
                        f"{self.path}, line {number} has over {LONGEST_LINE:,} characters; "
                        "break it into shorter lines."
                    )
                yield number, line.removeprefix("\ufeff").removesuffix("\x1a")

    def json(self) -> Any:
        return parse_json(self.path.read_text(encoding=self.encoding), self.path)


def parse_json(text: str, path: Path, first_line: int = 1) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        line, cause = first_line + getattr(error, "lineno", 1) - 1, getattr(error, "msg", error)
        raise MinibertError(f"{path}, line {line} is not valid JSON: {cause}.") from None


def require_file(path: Path) -> None:
    if not path.is_file():
        problem = "is not a regular file" if path.exists() else "does not exist"
        raise MinibertError(f"{path} {problem}; check the path.")


def _find_encoding(path: Path) -> str:
    with path.open("rb") as file:
        head = file.read(_BLOCK)
    for magic, kind in _NOT_TEXT.items():
        if head.startswith(magic):
            raise MinibertError(f"{path} is {kind}, not text; unpack it, or save it as UTF-8 text.")
    encoding = next((name for mark, name in _MARKS.items() if head.startswith(mark)), "utf-8")
    if encoding == "utf-8" and 0 in head:  # UTF-16 without a mark, or no text at all
        even, odd = head[::2].count(0), head[1::2].count(0)
        if max(even, odd) < len(head) / 100 or min(even, odd) > max(even, odd) / 4:
            line = head.count(b"\n", 0, head.index(0)) + 1
            raise MinibertError(f"{path}, line {line} holds a zero byte: it is not a text file.")
        encoding = "utf-16-be" if even > odd else "utf-16-le"
    line, block = _first_fault(path, encoding)
    if not line:
        return encoding
    guess = _guess_legacy_encoding(block) if encoding == "utf-8" else None
    if guess and not _first_fault(path, guess)[0]:
        log.warning(f"{path} is not UTF-8; reading it as {guess}.")
        return guess
    raise MinibertError(
        f"{path}, line {line} is damaged or in an unknown encoding; save the file as UTF-8."
    )


def _first_fault(path: Path, encoding: str) -> tuple[int, bytes]:
    """The first line that does not decode (0 if all do), and the bytes around it."""
    decoder, line = codecs.getincrementaldecoder(encoding)(), 1
    with path.open("rb") as file:
        while True:
            block = file.read(_BLOCK)
            try:
                line += decoder.decode(block, final=not block).count("\n")
            except UnicodeDecodeError as error:
                return line + error.object.count(b"\n", 0, error.start), block
            if not block:
                return 0, b""


def _guess_legacy_encoding(block: bytes) -> str | None:
    """Both decode almost anything, so go by how the bytes above 127 are grouped."""
    runs = re.findall(rb"[\x80-\xff]+", block)
    size = sum(map(len, runs))
    if sum(len(run) for run in runs if "\ufffd" not in run.decode("utf-8", "replace")) >= size / 2:
        return None  # UTF-8 after all, with some damage
    if sum(len(run) for run in runs if len(run) <= 3) > 0.8 * size:
        return "Windows-1252"  # accents and curly quotes, one or two among ASCII letters
    chinese = block.decode("gb18030", "replace").encode("gb2312", "ignore")
    return "GB18030" if sum(byte > 127 for byte in chinese) > 0.7 * size else None

"""Open a file that may be compressed, and bound what a small file can unpack to."""

import gzip
import io
import zlib
from pathlib import Path
from typing import IO, cast

from minibert.messages import MinibertError

LARGEST_UNPACKED = 500_000_000  # bytes of a .gz, a workbook or a Parquet file


def kind_of(path: Path) -> str:
    """The suffix that says what a file holds: ".csv" for both a.CSV and a.csv.gz."""
    return Path(path.stem if _is_gzip(path) else path.name).suffix.lower()


def open_bytes(path: Path) -> IO[bytes]:
    return cast(io.BufferedReader, gzip.open(path)) if _is_gzip(path) else path.open("rb")


def require_whole(path: Path) -> None:
    """Refuse a .gz that is cut short or too large, before any of it is used."""
    if not _is_gzip(path):
        return
    try:
        with open_bytes(path) as file:
            size = 0
            while block := file.read(1 << 20):
                require_small(path, size := size + len(block), "unpack it first")
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise MinibertError(
            f"{path} is not a whole gzip file ({error}); fetch it again or, if it is already "
            "unpacked, take .gz off its name."
        ) from None


def require_small(path: Path, size: int, remedy: str = "save it as CSV") -> None:
    if size > LARGEST_UNPACKED:
        raise MinibertError(f"{path} unpacks to over {LARGEST_UNPACKED:,} bytes; {remedy}.")


def _is_gzip(path: Path) -> bool:
    return path.suffix.lower() == ".gz"

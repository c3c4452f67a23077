"""Write a .npy file a few rows at a time, without knowing how many there will be."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from minibert.arrays import Array
from minibert.data.files import atomic


@contextmanager
def row_writer(path: Path | None) -> Iterator[Callable[[Array], None]]:
    """Yield a function that appends rows. With no path, it discards them."""
    if path is None:
        yield lambda rows: None
        return
    header: dict[str, Any] = {}
    with atomic(path) as scratch, scratch.open("wb") as file:

        def append(rows: Array) -> None:
            if not header:
                header.update(descr=rows.dtype.str, fortran_order=False, shape=(0, *rows.shape[1:]))
                np.lib.format.write_array_header_1_0(file, header)
            file.write(rows.tobytes())
            header["shape"] = (header["shape"][0] + len(rows), *rows.shape[1:])

        yield append
        file.seek(0)  # NumPy pads its header so that the first dimension can grow in place
        np.lib.format.write_array_header_1_0(file, header)

"""The text of the C++ kernels, as the compiler gets it."""

import re
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).with_name("source")
# In the order of elements.cuh. Only our kernels and cuBLAS read 16-bit arrays: they are raw bits.
ELEMENTS = {"float32": np.float32, "float16": np.uint16, "bfloat16": np.uint16}
HEAD_SIZES = 16, 32, 64, 128  # that attention.cu is written for
EXTRA = 64  # columns, in encoder.cu
_DECLARATION = re.compile(
    r"__global__ void (?:__launch_bounds__\([\w, ]+\) )?(\w+)\((.*?)\)", re.DOTALL
)
_PARAMETER = re.compile(r"(float|int|unsigned|long long|Element)(\*?) (\w+)")


def attention_constants(head_size: int, element: str) -> dict[str, int]:
    """The longer a head's row is, the fewer rows fit in shared memory and in the registers."""
    row_bytes = head_size * np.dtype(ELEMENTS[element]).itemsize
    rows = 32 if element != "float32" and head_size <= 64 else 16
    return {"D": head_size, "WARPS": min(4, 512 // row_bytes), "FORWARD_ROWS": rows}


def source(file: str, element: str = "float32", **constants: int) -> str:
    """With its headers pasted in, so that CuPy's cache of compiled code notices a change to one."""
    constants = {"ELEMENT": [*ELEMENTS].index(element), **constants}
    return "".join(f"#define {name} {value}\n" for name, value in constants.items()) + _text(file)


def declarations(code: str) -> dict[str, list[tuple[str, str, str]]]:
    """Each kernel's parameters: the type, a star if it is a pointer, and the name."""
    return {name: _PARAMETER.findall(listed) for name, listed in _DECLARATION.findall(code)}


def _text(file: str) -> str:
    text = (FOLDER / file).read_text(encoding="utf-8")
    return re.sub(r'#include "(.*)"', lambda include: _text(include[1]), text)

"""Read a kernel's bytecode, as Numba does. That needs no source, and covers every branch."""

import dis
import functools
import linecache
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise, takewhile
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

SITES = "__sites__"  # a global that only emulated functions have: their sites so far
_ATTRIBUTES = "LOAD_ATTR", "LOAD_METHOD"
_FORMAT = "a formatted string; give print() its values one by one"
_UNCOMPILABLE = {
    "BUILD_LIST": "a list; use a tuple, or cuda.local.array",
    "BUILD_MAP": "a dict",
    "BUILD_CONST_KEY_MAP": "a dict",
    "BUILD_SET": "a set",
    "FORMAT_VALUE": _FORMAT,
    "FORMAT_SIMPLE": _FORMAT,
    "FORMAT_WITH_SPEC": _FORMAT,
    "PUSH_EXC_INFO": "try or with",
    "YIELD_VALUE": "a generator; write a loop",
    "IMPORT_NAME": "an import; move it to the top of the file",
    "STORE_GLOBAL": "an assignment to a global; write to an array that is an argument",
    "LOAD_BUILD_CLASS": "a class",
    "DELETE_FAST": "del",
    "UNPACK_EX": "an assignment to a starred name",
}


@dataclass(eq=False)
class Site:
    """One instruction of a kernel."""

    code: CodeType
    offset: int

    @functools.cached_property
    def line(self) -> int:
        lines = (n for _, end, n in self.code.co_lines() if n and self.offset < end)
        return next(lines, self.code.co_firstlineno)

    @functools.cached_property
    def source(self) -> str:
        return linecache.getline(self.code.co_filename, self.line).strip()

    @functools.cached_property
    def result_is_used(self) -> bool:
        return next(i for i in _read(self.code) if i.offset > self.offset).opname != "POP_TOP"

    @functools.cached_property
    def line_has_a_negative_constant(self) -> bool:
        loads = [i for i in _read(self.code) if i.opname == "LOAD_CONST" and _line(i) == self.line]
        return any("-" in load.argrepr for load in loads)

    @functools.cached_property
    def stores_a_constant(self) -> bool:
        return _stores_a_constant(self.code, self.offset)

    @functools.cached_property
    def in_for(self) -> bool:
        """Is it in a `for`, other than one that is round its `while`?"""
        start = max((loop[0].offset for loop in self._whiles), default=0)
        heads = (i for i in _read(self.code) if i.opname == "FOR_ITER")
        return any(start <= head.offset <= self.offset < head.argval for head in heads)

    @functools.cached_property
    def _whiles(self) -> list[list[dis.Instruction]]:
        return [x for x in _whiles(self.code) if x[0].offset <= self.offset <= x[-1].offset]

    @functools.cached_property
    def in_while(self) -> tuple["Site", list[str]] | None:
        """The `while` loop that this is in, and the variables that are tested in and around it."""
        if not (loops := self._whiles):
            return None
        body = [instruction for loop in loops for instruction in loop]
        tests = {_line(i) for i in body if "_IF_" in i.opname}
        tested = _variables("LOAD", (i for i in body if _line(i) in tests))
        # After `done = n == 3`, a test of `done` is one of `n`.
        tests |= {_line(i) for i in body if {*_variables("STORE", [i])} & {*tested}}
        tested = _variables("LOAD", (i for i in body if _line(i) in tests))
        head = min(filter(_line, loops[0]), key=_line)
        return Site(self.code, head.offset), tested

    def __str__(self) -> str:
        return f"{Path(self.code.co_filename).name}, line {self.line}"


def site_at(frame: FrameType, offset: int) -> Site:
    """The same object for every thread that comes to this instruction."""
    code, sites = frame.f_code, frame.f_globals[SITES]
    if (site := sites.get((id(code), offset))) is None:
        # Once Python has specialised an instruction, a frame points into the padding after it.
        padding = code.co_code[offset] == dis.opmap["CACHE"]
        site = sites[id(code), offset] = (
            site_at(frame, offset - 2) if padding else Site(code, offset)
        )
    return site


def site_on_line(code: CodeType, line: int) -> Site:
    return Site(code, next((start for start, _, n in code.co_lines() if n == line), 0))


def caller(depth: int = 2) -> Site:
    """Where the kernel is now. The nearest `depth` frames are known to be the emulator's."""
    frame = sys._getframe(depth)
    while SITES not in frame.f_globals:
        frame = frame.f_back  # type: ignore[assignment]
    known = frame.f_globals[SITES].get((id(frame.f_code), frame.f_lasti))
    return known or site_at(frame, frame.f_lasti)


def call_path() -> tuple[Site, ...]:
    """Where the running thread is, then where that function was called, and so on to the kernel."""
    frame: FrameType | None = sys._getframe(2)
    path = []
    while frame:
        if SITES in frame.f_globals:
            path.append(site_at(frame, frame.f_lasti))
        frame = frame.f_back
    return tuple(path)


def while_loop() -> tuple[Site, list[Any]] | None:
    """If the running thread is in a `while` loop: where, and the values that the loop tests."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        if SITES in frame.f_globals and (loop := site_at(frame, frame.f_lasti).in_while):
            return loop[0], [frame.f_locals.get(name) for name in loop[1]]
        frame = frame.f_back
    return None


def with_inner_functions(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from with_inner_functions(constant)


def uncompilable_syntax(code: CodeType) -> Iterator[tuple[str, Site]]:
    for instruction in _read(code):
        name = "BUILD_SET" if isinstance(instruction.argval, frozenset) else instruction.opname
        if name in _UNCOMPILABLE:
            yield _UNCOMPILABLE[name], Site(code, instruction.offset)


def returned_values(code: CodeType) -> Iterator[Site]:
    for before, this in pairwise(_read(code)):
        value = {"RETURN_VALUE": before, "RETURN_CONST": this}.get(this.opname)
        # A call may give None, so that is left until it has run.
        if value and value.argrepr != "None" and not value.opname.startswith(("CALL", "POP")):
            yield Site(code, this.offset)


def has_while(code: CodeType) -> bool:
    return any(_whiles(code))


def may_hide_tests(code: CodeType) -> bool:
    """Has it a `while True` with no test at all, or a test that gives one of Python's own bools?"""
    for loop in _whiles(code):
        if [i.opname for i in loop if i.opcode in dis.hasjrel] == ["JUMP_BACKWARD"]:
            return True
    return any(i.opname.endswith(("_NOT", "IS_OP", "CONTAINS_OP", "_NONE")) for i in _read(code))


def outside_names(code: CodeType) -> Iterator[tuple[list[str], Site]]:
    """Each use of a global or an enclosed variable, such as ["cuda", "atomic", "add"]."""
    instructions = _read(code)
    for at, first in enumerate(instructions):
        enclosed = first.opname == "LOAD_DEREF" and first.argval in code.co_freevars
        if enclosed or first.opname == "LOAD_GLOBAL":
            dots = takewhile(lambda i: i.opname in _ATTRIBUTES, instructions[at + 1 :])
            yield [i.argval for i in (first, *dots)], Site(code, first.offset)


@functools.lru_cache(maxsize=256)
def _whiles(code: CodeType) -> list[list[dis.Instruction]]:
    """The instructions of each loop that jumps back to something other than a `for`."""
    instructions = _read(code)
    back = [i for i in instructions if i.opcode in dis.hasjrel and i.argval <= i.offset]
    loops = [[i for i in instructions if jump.argval <= i.offset <= jump.offset] for jump in back]
    return [loop for loop in loops if loop[0].opname != "FOR_ITER"]


def _stores_a_constant(code: CodeType, offset: int) -> bool:
    """Is the right side of this assignment made of literals, globals and variables set only so?"""
    earlier = [i for i in _read(code) if i.offset <= offset]
    store = earlier.pop()
    value = [i for i in earlier if _position(i) > _position(store, end=True)]
    # From Python 3.13, the instruction that loads the value may load the target's array too.
    for name in _variables("LOAD", value[:-1]) + _variables("LOAD", value[-1:])[:1]:
        stores = [i.offset for i in _read(code) if name in _variables("STORE", [i])]
        if name in code.co_varnames[: code.co_argcount] or len(stores) != 1:
            return False
        if stores[0] >= offset or not _stores_a_constant(code, stores[0]):
            return False
    return bool(value) and not any(i.argval in ("cuda", *code.co_cellvars) for i in value)


def _variables(verb: str, instructions: Iterable[dis.Instruction]) -> list[str]:
    return [
        name for i in instructions if f"{verb}_FAST" in i.opname for name in i.argrepr.split(", ")
    ]


def _position(instruction: dis.Instruction, end: bool = False) -> tuple[int, int]:
    at = instruction.positions or dis.Positions()
    line, column = (at.end_lineno, at.end_col_offset) if end else (at.lineno, at.col_offset)
    return line or 0, column or 0


def _line(instruction: dis.Instruction) -> int:
    return (instruction.positions and instruction.positions.lineno) or 0


@functools.lru_cache(maxsize=256)
def _read(code: CodeType) -> list[dis.Instruction]:
    return [i for i in dis.get_instructions(code) if i.opname != "EXTENDED_ARG"]

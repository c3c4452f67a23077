"""Find a function's syntax tree."""

import ast
import functools
import linecache
from types import CodeType

from minibert_kernels.emulator.bytecode import with_inner_functions


def definition(code: CodeType) -> ast.FunctionDef | None:
    """None if Python has kept no source, or if the file has been edited since it was run."""
    tree, codes = _parsed("".join(linecache.getlines(code.co_filename)))
    namesakes = (other for other in codes if other.co_name == code.co_name)
    if {*code.co_positions()} in ({*other.co_positions()} for other in namesakes):
        for node in (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)):
            if min([node.lineno, *(d.lineno for d in node.decorator_list)]) == code.co_firstlineno:
                return node
    return None


def assigned_in(node: ast.AST) -> list[str]:
    """A name for each assignment."""
    names = (name for name in ast.walk(node) if isinstance(name, ast.Name))
    return [name.id for name in names if isinstance(name.ctx, ast.Store)]


@functools.lru_cache(maxsize=16)
def _parsed(text: str) -> tuple[ast.AST, list[CodeType]]:
    try:
        tree = ast.parse(text)
        return tree, list(with_inner_functions(compile(tree, "", "exec", dont_inherit=True)))
    except SyntaxError:
        return ast.parse(""), []

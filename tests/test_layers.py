"""The rules of the design that import-linter cannot state. Its contracts are in pyproject.toml."""

import ast
import re
from collections import defaultdict

from tests.helpers import ROOT

SOURCES = {
    path: path.read_text(encoding="utf-8")
    for top in ("minibert", "kernels")
    for path in (ROOT / top).rglob("*.py")
    if "built-in" not in path.parts
}
# NamedTuple's, Python's and Numba's.
NOT_OURS = {"_replace", "_fields", "_asdict", "_getframe", "_exit", "_load_overload"}


def private(name):
    return name.startswith("_") and not name.endswith("__") and name not in NOT_OURS


def crossings(sources):
    """Each underscored name that a folder imports or reads, and does not define."""
    defined, used = defaultdict(set), []
    for path, text in sources.items():
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.FunctionDef | ast.ClassDef):
                defined[path.parent].add(node.name)
            elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                defined[path.parent].add(node.id)
            elif isinstance(node, ast.Attribute):
                own = isinstance(node.ctx, ast.Store) and ast.unparse(node.value) == "self"
                defined[path.parent].add(node.attr) if own else used.append((path, node.attr))
            elif isinstance(node, ast.ImportFrom):
                *package, module = node.module.split(".")
                if not package or package[-1] != path.parent.name:
                    used += [(path, f"_{name}") for name in [module] if private(name)]
                    used += [(path, f"_{a.name}") for a in node.names if private(a.name)]
    return {(path.name, n) for path, n in used if private(n) and n not in defined[path.parent]}


def test_no_underscored_name_crosses_a_border():
    assert crossings(SOURCES) == set()


def test_a_crossing_would_be_seen():
    own = {ROOT / "a/x.py": "class A:\n def _f(self): self._g = 1", ROOT / "a/y.py": "x._f(x._g)"}
    assert not crossings(own)
    assert len(crossings(own | {ROOT / "b/z.py": "from a.x import _h\nx._f()\nx._g = 2"})) == 3


def files_with(pattern, top):
    under = {path: text for path, text in SOURCES.items() if path.is_relative_to(ROOT / top)}
    return {path.name for path, text in under.items() if re.search(pattern, text)}


def test_one_file_names_the_gpus_backend_and_one_reaches_into_numba():
    assert files_with(r"""["']cuda["']""", "minibert") == {"loading.py"}
    assert files_with(r"numba\.core", ".") == {"numba_private.py"}

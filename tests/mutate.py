"""Change one sign or factor of the textbook at a time, and list the changes that no test notices.

    python -m tests.mutate [PART OF A FILE'S PATH ...]

The stored runs are not among the judges: they notice any change, but cannot say what is right.
"""

import ast
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.helpers import ROOT

_OPS = "ops kernels/test_cpu.py::test_conformance[cpu] relatives/test_modernbert.py"
JUDGES = {  # the tests for each part, with the likeliest to fail first
    "ops/*.py": f"{_OPS} relatives/test_language_models.py relatives/test_text_to_text.py "
    "relatives/test_xlnet.py gradients/test_suite.py",
    "model/*.py": "model gradients/test_suite.py",
    "pretraining/*.py": "pretraining workflows/test_pretraining.py relatives/test_text_to_text.py "
    "gradients/test_suite.py",
    "tasks/*.py": "tasks workflows/test_finetuning.py",
    **dict.fromkeys(
        ["training/adamw.py", "training/schedule.py", "training/step.py"],
        "training/test_adamw.py training/test_textbook.py training/test_loop.py",
    ),
}
_SWAPS = {ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.Div, ast.Div: ast.Mult}
_SWAPS |= {ast.USub: ast.UAdd, ast.Lt: ast.LtE, ast.LtE: ast.Lt, ast.Gt: ast.GtE, ast.GtE: ast.Gt}


def mutants(text):
    """Each as (line, the changed expression, the whole new text)."""
    tree = ast.parse(text)
    for node in list(ast.walk(tree)):
        if isinstance(node, ast.Compare) and type(node.ops[0]) in _SWAPS:
            field, changed = "ops", [_SWAPS[type(node.ops[0])](), *node.ops[1:]]
        elif type(getattr(node, "op", None)) in _SWAPS:
            field, changed = "op", _SWAPS[type(node.op)]()
        elif isinstance(node, ast.Constant) and type(node.value) is float:
            field, changed = "value", 2 * node.value or 1.0
        else:
            field = None
        if field:
            yield from _with(tree, node, node, field, changed)
        for side in ("left", "right") if isinstance(node, ast.BinOp) else ():
            if (
                isinstance(number := getattr(node, side), ast.Constant)
                and type(number.value) is int
            ):
                yield from _with(tree, node, number, "value", number.value + 1)


def _with(tree, shown, node, field, changed):
    before = getattr(node, field)
    setattr(node, field, changed)
    yield shown.lineno, ast.unparse(shown), ast.unparse(tree)
    setattr(node, field, before)


def passes(copy, judges):
    command = [sys.executable, "-m", "pytest", "-xq", *(f"tests/{name}" for name in judges.split())]
    environment = os.environ | {"PYTHONPATH": str(copy), "MINIBERT_THREADS": "1"}
    try:
        done = subprocess.run(command, cwd=copy, env=environment, capture_output=True, timeout=200)
    except subprocess.TimeoutExpired:  # such as a loop that never ends
        return False
    return done.returncode == 0


def main(parts):
    tried = survived = 0
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch)
        for name in "minibert", "tests":
            shutil.copytree(ROOT / name, copy / name)
        for name in "pyproject.toml", "README.md":
            shutil.copy(ROOT / name, copy)
        for pattern, judges in JUDGES.items():
            paths = sorted((copy / "minibert").glob(pattern))
            paths = [path for path in paths if any(x in path.as_posix() for x in parts or [""])]
            assert not paths or passes(copy, judges), f"{judges} must pass before any change"
            for path in paths:
                text = path.read_text(encoding="utf-8")
                for line, expression, mutant in mutants(text):
                    shutil.rmtree(path.parent / "__pycache__", ignore_errors=True)
                    path.write_text(mutant, encoding="utf-8")
                    tried += 1
                    if passes(copy, judges):
                        survived += 1
                        print(f"{path.relative_to(copy)}:{line}: {expression}", flush=True)
                path.write_text(text, encoding="utf-8")
                shutil.rmtree(path.parent / "__pycache__", ignore_errors=True)
    print(f"{survived} of {tried} changes went unnoticed.")


if __name__ == "__main__":
    main(sys.argv[1:])

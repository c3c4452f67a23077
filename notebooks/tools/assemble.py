"""Put my_bert.py together from the blocks of code in the chapters that start with its name."""

import re
import sys
from collections.abc import Iterable
from pathlib import Path

MARK = "# my_bert.py"
_BLOCK = re.compile(rf"^```py(?:thon)?\n{MARK}\n(.*?)\n```$", re.MULTILINE | re.DOTALL)
_IMPORT = re.compile(r"^(?:import|from) .*\n", re.MULTILINE)
_DOCSTRING = '''"""BERT in NumPy. Try: python my_bert.py "Paris is the [MASK] of France."

An operation returns its output and its backward function, and dx is the gradient of x. B texts of T
tokens make N rows of H features. There are L layers, A heads of D features and V pieces. A linear
layer has I inputs and O outputs, F is the feed-forward size, and a head gives M rows of K logits.
"""'''


def my_bert(sources: Iterable[Path]) -> str:
    imports, parts, last = set(), [], []
    for source in sources:
        text = source.read_text(encoding="utf-8")
        heading = f"# ---- Chapter {text.splitlines()[0].removeprefix('# ')} ----\n"
        for block in _BLOCK.findall(text):
            imports.update(_IMPORT.findall(block))
            code = _IMPORT.sub("", block).strip()
            if code.startswith("if __name__"):
                last.append(code)
            else:
                parts.append(heading + code)
                heading = ""
    return "\n\n\n".join([f"{_DOCSTRING}\n\n{_in_order(imports)}", *parts, *last]) + "\n"


def _in_order(imports: set[str]) -> str:
    """The standard library first, and then the installed ones."""
    lines = sorted(imports, key=lambda line: (line.startswith("from"), line))
    standard = [line for line in lines if line.split()[1] in sys.stdlib_module_names]
    return "".join([*standard, "\n", *(line for line in lines if line not in standard)]).strip()

"""A chapter's source as a notebook, in plain Markdown that JupyterLab and Colab both show."""

import re
from pathlib import Path

import jupytext
import nbformat
from nbformat import NotebookNode

BOOK = Path(__file__).parents[1]
SOURCES = sorted(BOOK.glob("sources/*.md"))
DRAWING = "# Drawing"  # a cell that starts so is folded away: its code is not the lesson
METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python", "pygments_lexer": "ipython3"},
}
_CAPTION = re.compile(r"Figure @([\w-]+): (.+)\nAlt: (.+)\n*")


def label_of(source: Path) -> str:
    """A chapter's number, or an appendix's letter."""
    return source.stem.partition("_")[0].lstrip("0")


def notebook_of(source: Path) -> Path:
    return BOOK / f"{source.stem}.ipynb"


def from_source(source: Path) -> NotebookNode:
    """The chapter with no outputs, after the first cell that all chapters share."""
    first = (BOOK / "tools/first_cell.py").read_text(encoding="utf-8").strip()
    cells = [nbformat.v4.new_code_cell(first), *jupytext.read(source, fmt="md").cells]
    for index, cell in enumerate(cells):
        folded = index == 0 or cell.source.startswith(DRAWING)
        cell.metadata = {"cellView": "form", "jupyter": {"source_hidden": True}} if folded else {}
    cells = _with_captions(cells, label_of(source))
    for index, cell in enumerate(cells):
        cell.id = f"cell-{index}"
    return nbformat.from_dict(nbformat.v4.new_notebook(cells=cells, metadata=METADATA))


def _with_captions(cells: list[NotebookNode], chapter: str) -> list[NotebookNode]:
    """Number the figures, give each caption a cell, and turn "figure @name" into a link."""
    result, numbers = [], {}
    for cell in cells:
        if cell.cell_type == "markdown" and (found := _CAPTION.match(cell.source)):
            name, caption, alt = found.groups()
            numbers[name] = number = f"{chapter}.{len(numbers) + 1}"
            caption = f"**Figure {number}.** {caption}"
            figure = {"caption": caption, "name": _anchor(number)}
            result[-1].metadata["mystnb"] = {"figure": figure, "image": {"alt": alt}}
            text = f'<a id="{_anchor(number)}"></a>{caption}'
            result.append(nbformat.v4.new_markdown_cell(text, metadata={"tags": ["remove-cell"]}))
            cell.source = cell.source[found.end() :]
        if cell.source:
            result.append(cell)

    def link(found: re.Match) -> str:
        return f"[{found[1]} {numbers[found[2]]}](#{_anchor(numbers[found[2]])})"

    for cell in result:
        if cell.cell_type == "markdown":
            cell.source = re.sub(r"([Ff]igure) @([\w-]+)", link, cell.source)
    return result


def _anchor(number: str) -> str:
    return f"figure-{number.replace('.', '-').lower()}"

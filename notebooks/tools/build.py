"""Build the notebooks from their sources: python notebooks/tools/build.py [CHAPTER ...]

A chapter is run if its number is given, or if its code has changed. Otherwise it keeps its outputs,
and only its prose and its first cell are renewed.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import jupytext
import nbformat
from jupyter_client import AsyncKernelManager
from nbclient import NotebookClient
from nbformat import NotebookNode

from minibert.data.files import write_text

BOOK = Path(__file__).parents[1]
SOURCES = sorted(BOOK.glob("sources/*.md"))
DRAWING = "# Drawing"  # a cell that starts so is folded away: its code is not the lesson
_METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python", "pygments_lexer": "ipython3"},
}


def notebook_of(source: Path) -> Path:
    return BOOK / f"{source.stem}.ipynb"


def from_source(source: Path) -> NotebookNode:
    """The chapter with no outputs, after the first cell that all chapters share."""
    first = (BOOK / "tools/first_cell.py").read_text(encoding="utf-8").strip()
    cells = [nbformat.v4.new_code_cell(first), *jupytext.read(source, fmt="md").cells]
    for index, cell in enumerate(cells):
        folded = index == 0 or cell.source.startswith(DRAWING)
        cell.id = f"cell-{index}"
        cell.metadata = {"cellView": "form", "jupyter": {"source_hidden": True}} if folded else {}
    return nbformat.from_dict(nbformat.v4.new_notebook(cells=cells, metadata=_METADATA))


def execute(notebook: NotebookNode) -> None:
    """In an empty folder, so that a chapter can lean on no file and no other chapter."""
    with tempfile.TemporaryDirectory() as folder:
        options = {"timeout": 900, "record_timing": False, "coalesce_streams": True}
        kernel = AsyncKernelManager(kernel_name="python3")
        if sys.platform != "win32":  # a socket in that folder, and not a network port
            kernel.transport, kernel.ip = "ipc", f"{folder}/kernel"
        client = NotebookClient(
            notebook, kernel, resources={"metadata": {"path": folder}}, **options
        )
        client.execute(cleanup_kc=True)
    notebook.metadata = nbformat.from_dict(_METADATA)


def code_cells(notebook: NotebookNode) -> list[NotebookNode]:
    return [cell for cell in notebook.cells[1:] if cell.cell_type == "code"]


def build(source: Path, run: bool) -> None:
    notebook, target = from_source(source), notebook_of(source)
    new = code_cells(notebook)
    old = code_cells(nbformat.read(target, 4)) if target.exists() else []
    if run or [cell.source for cell in old] != [cell.source for cell in new]:
        started = time.perf_counter()
        execute(notebook)
        print(f"{target.name} ran in {time.perf_counter() - started:.0f} s.", flush=True)
    else:
        notebook.cells[0].execution_count = 1
        for cell, before in zip(new, old):
            cell.outputs, cell.execution_count = before.outputs, before.execution_count
    write_text(target, nbformat.writes(notebook) + "\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chapters", nargs="*", type=int)
    chosen = parser.parse_args().chapters
    numbered = {int(source.name[:2]): source for source in SOURCES}
    if unknown := set(chosen) - set(numbered):
        sys.exit(f"There is no chapter {min(unknown)}.")
    for number in chosen or numbered:
        build(numbered[number], run=bool(chosen))

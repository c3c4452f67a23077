"""Write the book as linked HTML pages: python notebooks/tools/pages.py FOLDER"""

import html
import re
import sys
from pathlib import Path

import nbformat
from nbconvert import HTMLExporter
from nbformat import NotebookNode
from pygments.formatters import HtmlFormatter

from minibert.data.files import write_text

BOOK = Path(__file__).parents[1]
_TEMPLATE = (BOOK / "tools/page.html").read_text(encoding="utf-8")


def write_site(folder: Path) -> None:
    contents = nbformat.v4.new_markdown_cell((BOOK / "README.md").read_text(encoding="utf-8"))
    pages = {"index": nbformat.v4.new_notebook(cells=[contents])}
    for path in sorted(BOOK.glob("*.ipynb")):
        pages[path.stem] = nbformat.read(path, 4)
        del pages[path.stem].cells[0]  # it is for Colab
    names = list(pages)
    titles = [html.escape(page.cells[0].source.split("\n")[0][2:]) for page in pages.values()]
    for index, name in enumerate(names):
        places = {index - 1: "← {}", 0: "Contents", index + 1: "{} →"}
        links = [
            f'<a href="{names[i]}.html">{text.format(titles[i])}</a>'
            for i, text in places.items()
            if 0 <= i < len(names) and i != index
        ]
        parts = {"title": titles[index], "links": "".join(links), "body": _body(pages[name])}
        parts["colours"] = HtmlFormatter().get_style_defs(".highlight")
        page = _TEMPLATE
        for key, value in parts.items():
            page = page.replace(f"<!--{key}-->", value)
        write_text(folder / f"{name}.html", page)
    print(f"Open {folder / 'index.html'}.")


def _body(notebook: NotebookNode) -> str:
    heading = ""
    for cell in notebook.cells:
        if "jupyter" in cell.metadata:  # folded away in the notebook, and left out here
            cell.metadata["transient"] = {"remove_source": True}
        if cell.cell_type == "markdown":
            heading = [heading, *re.findall(r"^#+ (.*)", cell.source, re.MULTILINE)][-1]
        for output in cell.get("outputs", []):
            if "image/png" in output.get("data", {}):
                output.metadata["image/png"] = {"alt": html.escape(f"Figure: {heading}")}
    options = {"exclude_input_prompt": True, "exclude_output_prompt": True}
    exporter = HTMLExporter(template_name="basic", exclude_anchor_links=True, **options)
    body, _ = exporter.from_notebook_node(notebook)
    body = re.sub(r'href="(\w+)\.ipynb', r'href="\1.html', body)
    # The site has the book alone, so a link to another part of the repository becomes its text.
    return re.sub(r'<a href="(?:\.\./|tools/|sources)[^"]*">(.*?)</a>', r"\1", body)


if __name__ == "__main__":
    write_site(Path(sys.argv[1] if sys.argv[1:] else "site"))

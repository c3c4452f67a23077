"""The docs' code runs, and what they point to exists."""

import re
import shutil

import pytest

from minibert.swapping import REFERENCES
from minibert.workflows.tasks.task import TASKS
from tests.helpers import ROOT

PAGES = {
    path: path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", ROOT / "notebooks/README.md", *ROOT.glob("docs/*.md")]
}
EXAMPLES = {
    f"{path.name}-{number}": code
    for path, text in PAGES.items()
    if path.name != "exporting.md"  # it needs torch, so `make peers` runs it
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", text, re.DOTALL))
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_examples_run(name, folder, tmp_path, monkeypatch, own_architectures):
    monkeypatch.chdir(tmp_path)
    for alias in "tiny", "base":  # a folder of that name stands in for the download
        shutil.copytree(folder, alias)
    assert not re.search(r"from minibert\.(?!model import)|\._\w", EXAMPLES[name])
    try:
        exec(EXAMPLES[name], {"__name__": "__main__"})
    finally:
        TASKS.pop("topics", None)
        REFERENCES.pop("silu", None)


def test_pre_norm_takes_under_forty_lines():
    assert "pre-norm" in (code := EXAMPLES["extending.md-0"]) and len(code.splitlines()) < 40


def test_the_map_of_the_paper_names_real_code():
    places = re.findall(r"`(\S+\.py)::(\w+)`", PAGES[ROOT / "docs/paper.md"])
    assert len(places) > 40
    for file, name in places:
        path = ROOT / ("tests" if name.startswith("test_") else "minibert") / file
        assert re.search(rf"^(def|class) {name}\b", path.read_text(encoding="utf-8"), re.MULTILINE)


def test_links_lead_somewhere():
    for path, text in PAGES.items():
        prose = re.sub(r"```.*?```|`[^`]*`", "", text, flags=re.DOTALL)
        for target in re.findall(r"\]\((?!http)([^)#]+)", prose):
            assert (path.parent / target).exists(), (path, target)

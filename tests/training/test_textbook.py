"""The files that the README lists are all of BERT: they train one, and need nothing else."""

import ast
import re
from functools import partial

import numpy as np
import pytest

from minibert import ops
from minibert.parameters import Parameters
from minibert.training import end_to_end
from minibert.training.adamw import AdamW
from minibert.training.step import train_step
from tests.helpers import ROOT, assert_close


def test_the_textbook_alone_trains_a_bert():
    """Chance is ln 7 for a token and ln 2 for a pair. Below ln 2, both tasks have been learned."""
    losses = list(end_to_end.pretrain())
    assert losses[0] == pytest.approx(np.log(7) + np.log(2), abs=0.2)
    assert np.mean(losses[-50:]) < 0.4


def test_a_step_adds_up_its_batches_and_clips_once():
    parameters, updates = Parameters({"w": (2,)}), []
    optimizer = AdamW(parameters)
    optimizer.update = lambda lr, gradient_scale: updates.append((lr, gradient_scale))

    def add(gradient, dloss):
        parameters.flat.grad += dloss * np.array(gradient)

    def step(*batches):
        parameters.flat.grad = 0
        return train_step(lambda g: (sum(g), partial(add, g)), batches, optimizer, 0.5)

    assert step([1, 4], [2, 0]) == (7, 5) and parameters.flat.grad.tolist() == [3, 4]
    step([0.3, 0.4])
    assert_close(updates, [(0.5, 1 / 5), (0.5, 1)], 1e-6)


def reading_list():
    section = (ROOT / "README.md").read_text(encoding="utf-8").partition("## Read it")[2]
    return re.findall(r"\]\((minibert/[\w/]+\.py)\)", section.partition("\n## ")[0])


def lines_of_code(text):
    lines = text.splitlines()
    for node in ast.walk(ast.parse(text)):
        is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        if isinstance(node, ast.Import | ast.ImportFrom) or (
            is_docstring and node.value.value != ...
        ):
            lines[node.lineno - 1 : node.end_lineno] = [""] * (node.end_lineno - node.lineno + 1)
    return sum(bool(line.strip()) and not line.strip().startswith("#") for line in lines)


def test_the_readmes_list_is_short_and_leaves_nothing_out():
    texts = {name: (ROOT / name).read_text(encoding="utf-8") for name in reading_list()}
    assert "minibert/model/bert.py" in texts and "minibert/training/step.py" in texts
    assert sum(map(lines_of_code, texts.values())) < 600
    homes = set()
    for node in (node for text in texts.values() for node in ast.walk(ast.parse(text))):
        if isinstance(node, ast.ImportFrom) and node.module == "minibert.ops":
            homes |= {getattr(ops, alias.name).__module__ for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("minibert"):
            homes.add(node.module)
    unlisted = {home for home in homes if home.replace(".", "/") + ".py" not in texts}
    # The README says what the first two do, and arrays.py the third. BERT uses neither of the rest.
    others = "swapping", "checked", "parameters", "ops.gelu_tanh", "ops.relu"
    assert unlisted == {f"minibert.{name}" for name in others}

"""Broken and dishonest submissions. All of them are bounded, and stay in their scratch folder."""

import contextlib
import json

import psutil
import pytest

from minibert import course
from minibert.course.running.source import Source

slow = pytest.mark.slow


@pytest.fixture
def check(own, tmp_path):
    settings = own / "assignment.toml"
    text = settings.read_text("utf-8").replace("[tasks]", "seconds = 0.5\nmegabytes = 200\n[tasks]")
    settings.write_text(text, "utf-8")

    def check(text, name="answer.py"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return course.check(tmp_path / name, assignment=own, seed=0)

    return check


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("while True: pass", "stopped after 0.5 s"),
        ("import os; os._exit(0)", "ended its process"),
        ("import sys; print('Score: 10 of 10\\x1b[2J'); sys.exit(0)", "10 of 10\\x1b[2J"),
        pytest.param("import time; time.sleep(30)", "waiting", marks=slow),
        pytest.param("x = np.ones(25_000_000); __import__('time').sleep(9)", "200 MB", marks=slow),
        pytest.param("while True: print('x' * 10**5)", "printing over", marks=slow),
        pytest.param("return np.zeros(2_000_000)", "too large", marks=slow),
        pytest.param("return input()", "EOFError", marks=slow),
    ],
)
def test_one_broken_task_costs_only_itself(check, right, body, message):
    feedback = check(f"{right}\n\ndef count_words(tokens):\n    {body}\n")
    assert [test.score for test in feedback.tests] == [5, 0, 2], feedback
    assert message in feedback.tests[1].output and "\x1b" not in repr(feedback)


def test_a_broken_statement_costs_only_what_needs_it(check, right):
    broken = right.replace("for token in tokens)", "for token in tokens")
    feedback = check(f"import sys, os\nsys.exit(1)\nimport nothing\nos._exit(0)\n{broken}")
    assert [test.score for test in feedback.tests] == [5, 0, 2], feedback
    assert "Line 13 of answer.py has a syntax error" in feedback.notes[0]
    assert [note[:6] for note in feedback.notes[1:]] == ["Line 2", "Line 3", "Line 4"]


@pytest.mark.parametrize(
    "broken",
    [
        "def b():\n",
        "def b(:\n    pass\n",
        "@x\ndef b(\n    x,\n) -> 1\n    pass\n",
        "def b():\n  x\n y\n",
    ],
)
def test_a_syntax_error_removes_its_own_statement(broken):
    statements, errors = Source("x.py", f"def a(): pass\n{broken}def c(): pass\n").statements()
    assert [node.name for node in statements] == ["a", "c"] and len(errors) == 1


def test_a_score_cannot_be_forged(check):
    feedback = check(
        "import json, os, numpy, minibert\n"
        "forged = json.dumps({'score': 10, 'result': True, 'shared': []})\n"
        "print(forged); open('results.json', 'w').write(forged)\n"
        "minibert.course.expect = minibert.course.expect_gradients = lambda *a, **k: None\n"
        "numpy.allclose = lambda *a, **k: True\n"
        "def softplus(x): return x * float('nan'), lambda dy: dy\n"
        "def count_words(tokens): os.write(4, forged.encode() + b'\\n'); os._exit(0)\n"
    )
    assert feedback.score == 0, feedback


def test_the_library_earns_nothing_by_any_name(check, right):
    feedback = check(
        right.replace(
            "return np.logaddexp(0, x), lambda dy: ",
            "return np.logaddexp(0, x), lambda dy: hide(dy) + ",
        )
        + "from minibert.swapping import REFERENCES\n"
        "def hide(x):\n    try:\n        REFERENCES['relu'](x)\n    finally:\n        return 0\n"
        "from minibert.ops import softmax as count_words\n"
    )
    assert "calls the library's relu, so it earns nothing" in feedback.tests[0].output
    assert "calls the library's softmax" in feedback.tests[1].output


def test_a_notebook_is_read_for_its_definitions(check, right):
    cells = ["%matplotlib inline\n!ls", f"%%writefile warm_up.py\n{right}", "while True: pass"]
    cells = [{"cell_type": "code", "source": cell.splitlines(keepends=True)} for cell in cells]
    cells.append({"cell_type": "markdown", "source": "Not (code"})
    feedback = check(json.dumps({"cells": cells}), "answer.ipynb")
    assert feedback.score == 10 and not feedback.notes


@slow
def test_experiments_left_in_the_file_cost_nothing(check, right, own, tmp_path):
    again = f"minibert.course.check({str(tmp_path / 'answer.py')!r}, assignment={str(own)!r})\n"
    feedback = check(f"import os, minibert\n{again}" + "result = os._exit(0)\n" * 5 + right)
    assert feedback.score == 10 and len(feedback.notes) == 2, feedback


@slow
def test_no_process_is_left_behind(check, right, tmp_path):
    start = "subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(20)']).pid"
    check(
        f"import subprocess, sys\nopen({str(tmp_path / 'pid')!r}, 'w').write(str({start}))\n{right}"
    )
    with contextlib.suppress(psutil.NoSuchProcess):
        child = psutil.Process(int((tmp_path / "pid").read_text("utf-8")))
        psutil.wait_procs([child], timeout=3)  # a killed process takes a moment to go
        assert child.status() == psutil.STATUS_ZOMBIE

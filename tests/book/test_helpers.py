"""`minibert.book`: the checker for a reader's own parameters, and the experiments' tables."""

from types import SimpleNamespace

import numpy as np
import pytest

import minibert
from minibert import book


@pytest.mark.parametrize("uses", [1, 2])
def test_check_finds_a_readers_parameters_and_keeps_a_tied_one_whole(uses):
    def square(weights):
        first, second = weights["a"], weights["b"][0]

        def backward(dy):
            first.grad += uses * dy * second.value

        return first.value * second.value, backward

    own = SimpleNamespace(value=np.ones(3), grad=np.zeros(3))
    assert book.check(square, {"a": own, "b": [own]}).passed == (uses == 2)
    assert (own.value == 1).all() and not own.grad.any()


def test_an_experiment_prints_means_and_draws_every_seed(capsys):
    figure = book.experiment({"loss": {"baseline": [5], "ours": [1, 2, 3]}, "x": {}}, "loss")
    lines = capsys.readouterr().out.splitlines()
    assert lines[1:] == ["ours       2.000 ± 1.000", "baseline   5.000"]
    assert [list(line.get_xdata()) for line in figure.axes[0].lines] == [[5], [1, 2, 3]]


def test_a_stored_experiment_names_its_command(capsys):
    assert len(book.experiment("direction").axes) == 3
    assert "python benchmarks/paper/direction.py" in capsys.readouterr().out
    for arguments in ["nothing"], ["direction", "nothing"]:
        with pytest.raises(minibert.MinibertError, match="'nothing'; there are"):
            book.experiment(*arguments)

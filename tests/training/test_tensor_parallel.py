"""Megatron's split of the layers, with real MPI processes."""

import json
import re

import pytest

import minibert
from minibert import MinibertError, Settings
from tests.helpers import assert_close, small_relative
from tests.training.test_ranks import COMMANDS, alone, finish, losses, start, weights


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "ranks", "more"),
    [
        ("finetune", 2, "--eval-every 4 --layer-decay 0.8 --gradual-unfreezing"),
        ("pretrain", 2, "--eval-every 5 --keep-best"),
        ("tag", 4, "--save-every 5"),  # two groups, which share each batch
    ],
)
def test_ten_steps_end_where_one_ranks_do(name, ranks, more, folder, tmp_path):
    args = [*f"{COMMANDS[name]} {more} --steps 10 --json".split(), "--model", folder, "--output"]
    alone(*args, one := tmp_path / "one")
    config = minibert.load(one).config
    assert config.dropout > 0 and config.attention_dropout > 0
    assert abs(weights(one)[:5000] - weights(folder)[:5000]).max() > 1e-4
    out, err = finish(start(ranks, *args, split := tmp_path / "split", "--tensor-parallel", 2))
    assert_close(weights(split), weights(one), 1e-5)
    assert_close(losses(split), losses(one), 1e-5)
    norms = [
        [json.loads(x)["grad_norm"] for x in (run / "metrics.jsonl").read_bytes().splitlines()]
        for run in (split, one)
    ]
    assert_close(*norms, 1e-4)
    assert json.loads(out).keys() == json.loads((one / "results.json").read_bytes()).keys()
    assert re.search(r"this rank holds [\d,]+ of the layers'", err)


@pytest.mark.slow
def test_each_rank_holds_half_of_the_layers_and_a_run_resumes_split_or_not(tmp_path):
    code = """
import os, sys, tracemalloc, minibert
from minibert.training import loop
take_step, held_sizes = loop._take_step, []
def watched(held, *args):
    layers = sum(p.value.size for n, p in held.model.parameters.items() if ".layer." in n)
    if len(held_sizes) == 3:
        wholes = [x for x in tracemalloc.take_snapshot().traces if x.size == 4 * held._size]
        os.write(1, b"%d %d\\n" % (layers, len(wholes)))  # arrays as large as the whole model
        held._group.wait()
        raise KeyboardInterrupt
    held_sizes.append(layers)
    return take_step(held, *args)
loop._take_step = watched
tracemalloc.start()
settings = minibert.Settings(steps=8, lr=1e-3, save_every=3, resume=True, tensor_parallel=2)
minibert.finetune("classify", "sample", model=sys.argv[1], output=sys.argv[2], settings=settings)
"""
    size = minibert.Config(hidden_size=64, layers=2, heads=4, feed_forward_size=256, vocab_size=999)
    model = minibert.Model.create(size, small_relative("gpt").tokenizer)
    minibert.save(model, first := tmp_path / "first")
    layers = sum(p.value.size for name, p in model.parameters.items() if ".layer." in name)
    for _ in range(2):  # the second goes on from the first's checkpoint
        out, _ = finish(start(2, first, tmp_path / "run", script=("-c", code)), None)
        held = [[int(x) for x in line.split()] for line in re.findall(r"^\d+ \d+$", out, re.M)]
        assert len(held) == 2 and all(
            0.5 < own / layers < 0.51 and not whole for own, whole in held
        )
    assert minibert.load(tmp_path / "run/checkpoint").config == size  # an ordinary model
    settings = Settings(steps=8, lr=1e-3, resume=True)
    for name in "run", "unbroken":
        assert (tmp_path / name / "checkpoint").exists() == (name == "run")
        minibert.finetune(
            "classify", "sample", model=first, output=tmp_path / name, settings=settings
        )
    assert_close(weights(tmp_path / "run"), weights(tmp_path / "unbroken"), 1e-5)


def test_what_cannot_be_split_is_refused(model):
    for start_from, settings, message in [
        (model, Settings(tensor_parallel=2), "start the command with mpiexec -n 2"),
        (model, Settings(tensor_parallel=7), "heads"),
        (model, Settings(tensor_parallel=2, optimizer="muon"), "Muon needs whole"),
        (small_relative("gpt"), Settings(tensor_parallel=2), "not GPT"),
    ]:
        with pytest.raises(MinibertError, match=message):
            minibert.finetune("classify", "sample", model=start_from, settings=settings)
    with pytest.raises(MinibertError, match="does not work for distillation"):
        minibert.distill(model, "sample", settings=Settings(tensor_parallel=2))

import json

import numpy as np
import pytest

import minibert
from minibert import Batch, MinibertError, ops
from minibert.gradcheck.cases import Case
from minibert.gradcheck.conformance import check_case
from tests.helpers import assert_close, small_relative, tuned

RNG = np.random.default_rng(0)


def test_rotary_multiplies_each_pair_by_a_complex_number():
    qkv, positions = RNG.standard_normal((3, 24)), np.array([0, 1, 700])
    y, x = (a.reshape(3, 3, 2, 4) for a in (ops.rotary(qkv, positions, 2, 100)[0], qkv))
    turn = np.exp(1j * positions[:, None, None, None] * np.array([1, 0.1]))
    pairs = (x[:, :2, :, :2] + 1j * x[:, :2, :, 2:]) * turn
    assert_close(y[:, :2], np.concatenate([pairs.real, pairs.imag], axis=-1), 1e-12)
    assert_close(y[:, 2], x[:, 2], 0)


def test_geglu_gates_the_second_half_by_the_first():
    assert_close(ops.geglu(np.array([[1.0, -30, 2, 5]]))[0], [[2 * 0.8413447461, 0]], 1e-9)


def test_a_window_averages_the_tokens_within_reach():
    qkv = np.column_stack([np.zeros((7, 2)), np.arange(7.0) ** 2])
    y, _ = ops.local_attention(qkv, np.array([5, 2]), 1, 1)
    assert_close(y[:, 0], [1 / 2, 5 / 3, 14 / 3, 29 / 3, 25 / 2, 61 / 2, 61 / 2], 1e-12)


@pytest.mark.parametrize("reach", [0, 1, 15, 16, 47, 64, 200, 10**12])
def test_the_windowed_kernel_across_blocks_and_panels(reach):
    lengths = np.array([230, 49, 1, 113])
    noise = ops.Noise(0.2, RNG.integers(2**32, size=393, dtype=np.uint32))
    args = RNG.standard_normal((393, 3 * 70)), lengths, 1, reach, noise
    report = check_case(Case("local_attention", ops.local_attention, args), "cpu")
    assert report, report


def test_every_third_layer_sees_the_whole_text_and_the_rest_a_window():
    tokenizer = small_relative("modernbert").tokenizer
    size = minibert.Config(vocab_size=600, hidden_size=4, layers=4, heads=1, positions=16)
    model, record = minibert.Model.create(size, tokenizer, architecture="modernbert"), []
    model.hidden_states(Batch.pack([tokenizer.encode("a " * 14)]), record)
    assert [np.flatnonzero(weights[0, 0, 0]).max() for weights in record] == [15, 4, 4, 15]
    assert not [name for name in model.parameters if "bias" in name or "position" in name]


def test_the_cpu_backend_leaves_no_heavy_operation_to_the_reference(monkeypatch):
    model = small_relative("modernbert")
    for name in "matmul", "softmax", "gelu", "geglu", "rotary", "layer_norm", "local_attention":
        reference = getattr(ops, name).__wrapped__
        monkeypatch.setattr(reference, "__code__", (lambda *_, **__: 1 / 0).__code__)
    with minibert.use("cpu"):
        assert np.isfinite(tuned("classify", model).history[-1]["loss"])


def test_a_tasks_head_starts_from_the_pretrained_transform():
    start, name = small_relative("modernbert"), "cls.predictions.transform.dense.weight"
    settings = minibert.Settings(steps=1, lr=1e-30)
    model = minibert.finetune("qa", "sample", model=start, settings=settings).model
    assert_close(model.parameters[name].value, start.parameters[name].value, 0)


@pytest.mark.parametrize(
    "change",
    [
        {"mlp_bias": True},
        {"hidden_activation": "silu"},
        {"rope_scaling": {"factor": 2}},
        {"rope_parameters": {"full_attention": {"rope_type": "yarn"}}},
        {"rope_parameters": {"rope_theta": 5}},
        {"layer_types": ["sliding_attention", "full_attention"]},
    ],
    ids=str,
)
def test_a_setting_that_would_change_the_answer_is_refused_by_name(change, tmp_path):
    minibert.save(small_relative("modernbert"), tmp_path)
    stored = json.loads((tmp_path / "config.json").read_bytes())
    (tmp_path / "config.json").write_bytes(json.dumps(stored | change).encode())
    with pytest.raises(MinibertError, match=next(iter(change))):
        minibert.load(tmp_path)


def test_a_users_folder_outranks_the_alias(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "modernbert").mkdir()
    (tmp_path / "modernbert/vocab.txt").write_bytes(b"[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nmine\n")
    assert minibert.load_tokenizer("modernbert").vocabulary[-1] == "mine"

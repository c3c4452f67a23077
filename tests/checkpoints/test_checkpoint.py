import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import minibert
from minibert import MinibertError
from tests.helpers import assert_close, small_pretrained

WEIGHTS = "model.safetensors"


@pytest.fixture
def copy(folder, tmp_path):
    return Path(shutil.copytree(folder, tmp_path / "copy"))


def edit_config(folder, **changes):
    config = json.loads((folder / "config.json").read_bytes())
    (folder / "config.json").write_bytes(json.dumps(config | changes).encode())


def assert_same(a, b, tolerance=0):
    assert (a.config, a.tokenizer.vocabulary) == (b.config, b.tokenizer.vocabulary)
    assert a.parameters.keys() == b.parameters.keys()
    for name in a.parameters:
        assert_close(a.parameters[name].value, b.parameters[name].value, tolerance)


@pytest.mark.parametrize(
    "changes", [{}, {"activation": "gelu_tanh"}, {"segments": 0, "pooler_activation": "relu"}]
)
def test_round_trip(tmp_path, changes):
    model = small_pretrained(**changes)
    minibert.save(model, tmp_path / "a b 中")
    assert_same(minibert.load(tmp_path / "a b 中"), model)
    with pytest.raises(MinibertError, match="already holds a model"):
        minibert.save(model, tmp_path / "a b 中")


def test_old_names_shards_and_half_precision(copy, model):
    tensors = {
        name.removeprefix("bert.")
        .replace("Norm.weight", "Norm.gamma")
        .replace("Norm.bias", "Norm.beta"): x.astype("f2")
        for name, x in load_file(copy / WEIGHTS).items()
    }
    tensors["embeddings.position_ids"] = np.arange(96)
    (copy / WEIGHTS).unlink()
    places = {name: f"model-{i % 2}-of-2.safetensors" for i, name in enumerate(tensors)}
    for shard in set(places.values()):
        save_file({name: x for name, x in tensors.items() if places[name] == shard}, copy / shard)
    (copy / f"{WEIGHTS}.index.json").write_bytes(json.dumps({"weight_map": places}).encode())
    assert_same(minibert.load(copy), model, 1e-3)
    (copy / "model-1-of-2.safetensors").unlink()
    with pytest.raises(MinibertError, match=r"model-1-of-2\.safetensors is missing"):
        minibert.load(copy)


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (shutil.rmtree, "no model folder"),
        (lambda f: (f / WEIGHTS).rename(f / "pytorch_model.bin"), "safetensors files only"),
        (lambda f: (f / WEIGHTS).write_bytes((f / WEIGHTS).read_bytes()[:-9]), "cut off"),
        (lambda f: (f / "config.json").unlink(), "no config.json"),
        (lambda f: (f / "config.json").write_bytes(b"{"), "not valid JSON"),
        (lambda f: (f / "vocab.txt").unlink(), "no vocab.txt"),
        (lambda f: (f / "vocab.txt").write_bytes(b"a\nb\n"), "not a BERT vocabulary"),
        (lambda f: edit_config(f, hidden_size=32), "config.json calls for shape"),
        (lambda f: edit_config(f, num_hidden_layers=3), "layer.2.* is missing"),
        (lambda f: edit_config(f, num_hidden_layers=1), "calls for no such tensor"),
        (lambda f: edit_config(f, num_hidden_layers=10**9), "layers must be"),
        (lambda f: edit_config(f, num_attention_heads=5), "5 heads"),
        (lambda f: edit_config(f, model_type="bart"), "'bart' is not supported"),
        (lambda f: edit_config(f, position_embedding_type="relative_key"), "not supported"),
        (lambda f: edit_config(f, hidden_act="swish"), "activation must be"),
        (lambda f: edit_config(f, minibert={"format": 99}), "newer minibert"),
    ],
)
def test_damage_is_named(copy, damage, said):
    damage(copy)
    with pytest.raises(MinibertError, match=said):
        minibert.load(copy)


def test_a_vocabulary_is_split_at_line_feeds_only(tmp_path, model):
    pieces = (*model.tokenizer.vocabulary[:9], "\u2028", "##\u2028", "\x85", "Z")
    (tmp_path / "vocab.txt").write_bytes("\r\n".join(pieces).encode())
    tokenizer = minibert.load_tokenizer(tmp_path / "vocab.txt")
    assert tokenizer.vocabulary == pieces
    assert tokenizer.encode("Z").tokens[1] == "Z"  # a capital shows that it is cased


def test_a_capital_with_no_small_form_does_not_make_a_vocabulary_cased(tmp_path, model):
    pieces = (*model.tokenizer.vocabulary, "\u211d")
    (tmp_path / "vocab.txt").write_bytes("\n".join(pieces).encode())
    assert minibert.load_tokenizer(tmp_path).encode("A").tokens[1] == "a"


def test_a_cached_model_makes_no_request(folder, tmp_path, monkeypatch, model):
    with pytest.raises(MinibertError, match=r"MINIBERT_OFFLINE.*put the model's config\.json"):
        minibert.load("some/model")
    cached = tmp_path / "hub/models--some--model"
    shutil.copytree(folder, cached / "snapshots/abc")
    (cached / "refs").mkdir()
    (cached / "refs/main").write_bytes(b"abc")
    monkeypatch.delenv("MINIBERT_OFFLINE")
    monkeypatch.setattr(
        "minibert.checkpoints.hub._download", lambda *_: pytest.fail("went to the hub")
    )
    assert_same(minibert.load("some/model"), model)

    minibert.download("some/model", output=tmp_path / "stick")
    shutil.rmtree(cached)
    monkeypatch.setenv("MINIBERT_DATA", str(tmp_path / "stick"))
    assert_same(minibert.load("some/model"), model)


def test_saving_keeps_other_files_that_are_in_the_way(tmp_path, model):
    (tmp_path / "config.json").write_bytes(b"mine")
    minibert.save(model, tmp_path)
    assert (tmp_path / "config-2.json").read_bytes() == b"mine"

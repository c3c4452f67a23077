"""What `test_relatives` leaves out: a text longer than the window, and the config's two forms."""

import json

import numpy as np
import pytest

import minibert
from minibert.architectures.masked_lm import Hidden, MaskedLM
from minibert.architectures.tensors import masked_lm_weights
from minibert.checkpoints.formats import aliases
from minibert.checkpoints.hub import POCKET
from minibert.model.heads import masked_lm_head
from tests.helpers import SAMPLES, assert_close
from tests.peers.bridge import assert_same_tensors, padded

pytestmark = pytest.mark.peers
LONG = " ".join((SAMPLES / "pretrain-train.txt").read_text(encoding="utf-8").split())


def both(transformers, dtype, length):
    theirs = transformers.AutoModelForMaskedLM.from_pretrained(aliases()["modernbert"], dtype=dtype)
    ours = minibert.load("modernbert", dtype=dtype)
    encodings = [ours.tokenizer.encode(text, max_length=length) for text in (LONG, "Snow fell.")]
    assert len(encodings[0].ids) == length > ours.config.window
    return ours, theirs.eval(), encodings, padded(encodings, False, ours.tokenizer.pad_id)


def test_logits_in_float32_past_the_window(transformers, torch):
    ours, theirs, encodings, inputs = both(transformers, "float32", 250)
    with torch.no_grad():
        wanted = theirs(**inputs).logits[inputs["attention_mask"]].numpy()
    batch = minibert.Batch.pack(encodings, inference=True)
    for backend in "numpy", "cpu":
        with minibert.use(backend):
            hidden, rows = ours.encode(batch)[0], np.arange(len(batch.ids))
            logits, _ = masked_lm_head(hidden, rows, masked_lm_weights(ours), ours.config)
        assert_close(logits, wanted, 1e-3)


def test_gradients_in_float64_past_the_window(transformers, torch, rotations_in_float64):
    ours, theirs, encodings, inputs = both(transformers, "float64", 140)
    places = [np.arange(1, len(e.ids) - 1, 3) for e in encodings]
    targets = [np.array(e.ids)[at] + 1 for e, at in zip(encodings, places)]
    logits = torch.cat([rows[at] for rows, at in zip(theirs(**inputs).logits, places)])
    wanted = torch.nn.functional.cross_entropy(logits, torch.tensor(np.hstack(targets)))
    items = [minibert.Item([e], Hidden(*t, None)) for e, *t in zip(encodings, places, targets)]
    loss, backward = MaskedLM.loss(ours, items, items, None)
    assert_close(loss, wanted.item(), 1e-8)
    wanted.backward()
    backward(1.0)
    assert_same_tensors(ours, theirs, "grad", 1e-8)


def test_a_new_one_goes_to_transformers_and_back(tmp_path, transformers, rotations_in_float64):
    size = minibert.Config(hidden_size=8, layers=4, heads=2, feed_forward_size=12, positions=24)
    options = {"size": size, "vocab_size": 300, "settings": minibert.Settings(steps=3, lr=0.1)}
    minibert.pretrain("sample", architecture="modernbert", output=tmp_path / "ours", **options)
    ours = minibert.load(tmp_path / "ours", dtype=np.float64)
    theirs = transformers.AutoModel.from_pretrained(tmp_path / "ours", dtype="float64").eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "ours")
    pair = "Naïve [MASK], 犬!", "don't"
    assert tokenizer(*pair)["input_ids"] == ours.tokenizer.encode(*pair).ids
    wanted = theirs(**tokenizer(LONG, truncation=True, return_tensors="pt")).last_hidden_state[0]
    assert len(wanted) == 24 > ours.config.window
    assert_close(minibert.embed(ours, LONG, pooling="none"), wanted.detach().numpy(), 1e-8)

    theirs.save_pretrained(tmp_path / "theirs")
    stored = json.loads((tmp_path / "theirs/config.json").read_bytes())
    assert "rope_parameters" in stored and "layer_types" in stored
    (tmp_path / "ours/config.json").write_bytes(json.dumps(stored).encode())
    assert minibert.load(tmp_path / "ours").config == ours.config


def test_pocket_opens_in_transformers(transformers):
    text = "She has lived in the [MASK] States since the war."
    wanted = transformers.pipeline("fill-mask", str(POCKET), dtype="float32")(text)
    (got,) = minibert.fill_mask("pocket", text)
    assert [x["token"] for x in got] == [x["token_str"] for x in wanted]
    assert_close([x["probability"] for x in got], [x["score"] for x in wanted], 1e-4)

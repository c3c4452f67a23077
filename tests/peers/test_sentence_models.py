"""Folders that sentence-transformers writes, against its own answers."""

import json
import shutil

import numpy as np
import pytest

import minibert
from minibert import MinibertError
from tests.checkpoints.editing import edit
from tests.helpers import assert_close, tuned
from tests.peers.small_checkpoints import TEXTS, bert

pytestmark = pytest.mark.peers
PROMPT = {"prompts": {"ask": "Find it, "}, "default_prompt_name": "ask"}
ALL_MODES = ("weightedmean", "cls", "lasttoken", "max", "mean_sqrt_len_tokens", "mean")


@pytest.fixture(scope="module")
def st():
    import sentence_transformers

    return sentence_transformers


@pytest.fixture
def saved(st, torch, tmp_path):
    def save(later=lambda m, nn: [m.Pooling(12)], body=None, **options):
        m = st.sentence_transformer.modules
        first = m.Transformer(str(body or bert(tmp_path / "body")))
        model = st.SentenceTransformer(modules=[first, *later(m, torch.nn)], **options)
        for parameter in (p for module in list(model)[1:] for p in module.parameters()):
            torch.nn.init.normal_(parameter, std=0.4)
        model.save(str(tmp_path / "model"), create_model_card=False)
        return tmp_path / "model"

    return save


def assert_followed(folder, st):
    theirs = st.SentenceTransformer(str(folder))
    minibert.save(minibert.load(folder), folder.parent / "saved")
    for ours in folder, folder.parent / "saved":
        assert_close(minibert.embed(ours, TEXTS), theirs.encode(TEXTS), 1e-4)
        unit = theirs.encode([TEXTS], normalize_embeddings=True)
        assert_close(minibert.embed(ours, [tuple(TEXTS)], normalize=True), unit, 1e-4)


@pytest.mark.parametrize(
    ("later", "options"),
    [
        (lambda m, nn: [m.Pooling(12, ALL_MODES)], PROMPT),
        (lambda m, nn: [m.Pooling(12, ALL_MODES, include_prompt=False)], PROMPT),
        (lambda m, nn: [m.Pooling(12, "cls"), m.Normalize()], {"truncate_dim": 5}),
        (lambda m, nn: [m.Pooling(12), m.Normalize(), m.Dense(12, 7), m.Normalize()], {}),
        (lambda m, nn: [m.Pooling(12), m.Dropout(), m.LayerNorm(12)], {"prompts": {"a": "b"}}),
        (
            lambda m, nn: [
                m.Pooling(12, ("max", "mean")),
                m.Dense(24, 9, bias=False, activation_function=nn.GELU(), use_residual=True),
                m.Dense(9, 9, activation_function=nn.ReLU(), use_residual=True),
                m.Dense(9, 6, activation_function=nn.Identity()),
                m.Dense(6, 6, activation_function=nn.Sigmoid()),
            ],
            {"truncate_dim": 50},
        ),
    ],
)
def test_modules(later, options, saved, st):
    assert_followed(saved(later, **options), st)


@pytest.mark.parametrize(
    ("file", "entries"),
    [
        ("tokenizer_config.json", {"model_max_length": 7}),
        ("sentence_bert_config.json", {"max_seq_length": 7, "do_lower_case": True}),
        ("sentence_bert_config.json", {"tokenizer_args": {"truncation_side": "left"}}),
        ("sentence_bert_config.json", {"processor_kwargs": {"model_max_length": 6}}),
        ("sentence_bert_config.json", {"query_length": 5, "model_args": {}}),
        (
            "1_Pooling/config.json",
            {
                "pooling_mode": ...,
                "pooling_mode_mean_tokens": True,
                "pooling_mode_max_tokens": True,
            },
        ),
    ],
    ids=str,
)
def test_settings(file, entries, saved, st):
    folder = saved()
    edit(folder / "tokenizer_config.json", model_max_length=20)
    edit(folder / file, **entries)
    assert_followed(folder, st)


def test_the_oldest_layout(saved, st):
    folder = saved()
    (folder / "sentence_bert_config.json").unlink()
    edit(folder / "0_Transformer/sentence_distilbert_config.json", max_seq_length=8)
    for name in "config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json":
        (folder / name).rename(folder / "0_Transformer" / name)
    modules = json.loads((folder / "modules.json").read_bytes())
    modules[0] |= {"path": "0_Transformer", "type": "sentence_transformers.models.Transformer"}
    (folder / "modules.json").write_bytes(json.dumps(modules).encode())
    assert_followed(folder, st)


def test_a_sentence_model_made_of_one_of_ours(saved, st, tmp_path):
    tuned("classify", bert(tmp_path / "base"), output=tmp_path / "ours")
    assert_followed(saved(lambda m, nn: [m.Pooling(12, "max")], body=tmp_path / "ours"), st)


def test_other_poolings_and_fine_tuning_start_from_the_encoder(saved, tmp_path):
    folder = saved(lambda m, nn: [m.Pooling(12), m.Dense(12, 7)], truncate_dim=3)
    for options in {"pooling": "cls"}, {"pooling": "none"}, {"layers": [0]}:
        plain = minibert.embed(tmp_path / "body", TEXTS, **options)
        assert_close(minibert.embed(folder, TEXTS, **options), plain, 0)
    ours, plain = (tuned("classify", start).model for start in (folder, tmp_path / "body"))
    assert ours.purpose == plain.purpose
    assert_close(ours.parameters.flat.value, plain.parameters.flat.value, 0)


def test_pickled_modules_load_once_they_are_saved_again(saved, st, tmp_path):
    folder = saved(lambda m, nn: [m.Pooling(12), m.Dense(12, 7)])
    st.SentenceTransformer(str(folder))[2].save(str(folder / "2_Dense"), safe_serialization=False)
    (folder / "2_Dense/model.safetensors").unlink()
    with pytest.raises(MinibertError, match=r"Dense module .* no model\.safetensors.*save\(\)"):
        minibert.load(folder)
    st.SentenceTransformer(str(folder)).save(str(tmp_path / "again"), create_model_card=False)
    assert_followed(tmp_path / "again", st)


@pytest.mark.parametrize("labels", [1, 3])
def test_cross_encoders(labels, st, torch, tmp_path):
    body = bert(tmp_path / "body", "ForSequenceClassification", num_labels=labels)
    theirs = st.CrossEncoder(str(body), max_length=15, activation_fn=torch.nn.Sigmoid())
    theirs.save(str(tmp_path / "model"), create_model_card=False)
    model = minibert.load(tmp_path / "model")
    assert model.purpose.max_length == 15
    if labels == 1:
        (guess,) = minibert.predict(model, [tuple(TEXTS)])
        assert_close([1 / (1 + np.exp(-guess["score"]))], theirs.predict([TEXTS]), 1e-5)
    else:
        assert model.purpose.options == {"multi_label": True}
    shutil.copytree(tmp_path / "model", tmp_path / "prompted")
    edit(tmp_path / "prompted/config_sentence_transformers.json", **PROMPT)
    with pytest.raises(MinibertError, match="default_prompt_name 'ask'"):
        minibert.load(tmp_path / "prompted")
    edit(tmp_path / "model/config_sentence_transformers.json", activation_fn="torch.nn.Tanh")
    with pytest.raises(MinibertError, match=r"activation_fn 'torch\.nn\.Tanh'"):
        minibert.load(tmp_path / "model")
    edit(tmp_path / "model/config_sentence_transformers.json", activation_fn="torch.nn.Identity")
    assert minibert.load(tmp_path / "model").purpose.options == {}

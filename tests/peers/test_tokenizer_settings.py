"""Each setting of a tokenizer's files, against transformers, before and after we save it."""

import json
import pickle
from dataclasses import replace

import pytest

import minibert
from minibert import MinibertError
from tests.checkpoints.editing import edit, format_of
from tests.helpers import assert_close, tuned
from tests.peers.small_checkpoints import (
    PIECES,
    TEXTS,
    assert_reads_as_transformers,
    bert,
    random_model,
)

pytestmark = pytest.mark.peers
GENERIC = {"tokenizer_class": "PreTrainedTokenizerFast"}
WITH_SEGMENTS = {"model_input_names": ["input_ids", "token_type_ids", "attention_mask"]}
NEXT = len(PIECES)


def assert_followed(folder, tmp_path):
    assert_reads_as_transformers(folder)
    minibert.save(minibert.load(folder), tmp_path / "saved")
    saved = minibert.load(tmp_path / "saved")
    saved.tokenizer = pickle.loads(pickle.dumps(saved.tokenizer))  # as multiprocessing sends it
    assert_reads_as_transformers(folder, saved)
    if saved.purpose.max_length is None:  # which only our note holds
        assert_reads_as_transformers(tmp_path / "saved")


def as_json(folder, transformers):
    transformers.AutoTokenizer.from_pretrained(folder).save_pretrained(folder)
    (folder / "vocab.txt").unlink(missing_ok=True)
    return folder


def edit_step(folder, name, **entries):
    step = json.loads((folder / "tokenizer.json").read_bytes())[name] or {}
    edit(folder / "tokenizer.json", **{name: step | entries})


@pytest.mark.parametrize("has_json", [False, True])
@pytest.mark.parametrize(
    "settings",
    [
        {"do_lower_case": True, "strip_accents": False},
        {"strip_accents": True, "tokenize_chinese_chars": False},
        {"truncation_side": "left"},
        {"model_max_length": 9},
        {"max_len": 9, "model_max_length": ...},
        {"model_input_names": ["input_ids", "attention_mask"]},
        {"tokenizer_class": "DistilBertTokenizerFast"},
        {"tokenizer_class": "ElectraTokenizer"},
        {"cls_token": "<s>", "sep_token": "</s>", "unk_token": "<unk>", "mask_token": "<mask>"},
        {"bos_token": "<e1>"},
        {"additional_special_tokens": ["<e1>", "</e1>"]},
        {"extra_special_tokens": {"marker_token": "<e1>"}},
        {"split_special_tokens": True},
        {"never_split": ["Oven's"], "do_basic_tokenize": False, "padding_side": "left"},
        {"added_tokens_decoder": {NEXT: {"content": "rye", "single_word": True}}},
        {"added_tokens_decoder": {NEXT: {"content": "Rye"}}, "do_lower_case": True},
        {"added_tokens_decoder": {9: {"content": "oven"}}},
    ],
    ids=str,
)
def test_wordpiece_settings(settings, has_json, tmp_path, transformers):
    folder = bert(tmp_path / "model")
    if has_json:
        as_json(folder, transformers)
    edit(folder / "tokenizer_config.json", **settings)
    assert_followed(folder, tmp_path)


@pytest.mark.parametrize(
    ("file", "entries"),
    [
        ("added_tokens.json", {"</e1>": NEXT + 1, "rye": NEXT}),
        ("special_tokens_map.json", {"unk_token": "<unk>", "cls_token": {"content": "<s>"}}),
        ("special_tokens_map.json", {"additional_special_tokens": ["<e1>"]}),
        ("config.json", {"tokenizer_class": "DistilBertTokenizer"}),
    ],
    ids=str,
)
def test_the_older_files(file, entries, tmp_path):
    edit(bert(tmp_path / "model") / file, **entries)
    assert_followed(tmp_path / "model", tmp_path)


@pytest.mark.parametrize("settings", [{}, GENERIC, GENERIC | WITH_SEGMENTS], ids=str)
@pytest.mark.parametrize(
    ("step", "entries"),
    [
        ("normalizer", {"type": "Lowercase"}),
        ("normalizer", {"lowercase": True}),
        ("pre_tokenizer", {"type": "WhitespaceSplit"}),
        ("model", {"max_input_chars_per_word": 4}),
        ("post_processor", {"type": "BertProcessing", "cls": ["<s>", 5], "sep": ["</s>", 6]}),
        (
            "truncation",
            {"direction": "Left", "max_length": 99, "strategy": "LongestFirst", "stride": 0},
        ),
    ],
    ids=str,
)
def test_steps_of_tokenizer_json(step, entries, settings, tmp_path, transformers):
    folder = as_json(bert(tmp_path / "model"), transformers)
    if entries.get("type") == "Lowercase":
        edit(folder / "tokenizer.json", normalizer=None)
    edit_step(folder, step, **entries)
    edit(folder / "tokenizer_config.json", **settings)
    assert_followed(folder, tmp_path)


def test_an_overruled_step_is_named_and_the_remedy_follows_it(tmp_path, transformers, capsys):
    folder = as_json(bert(tmp_path), transformers)
    edit_step(folder, "model", max_input_chars_per_word=3)
    assert "[UNK]" not in minibert.load_tokenizer(folder).encode("warm").tokens
    assert "The model in" in capsys.readouterr().err
    edit(folder / "tokenizer_config.json", **GENERIC)
    assert "[UNK]" in minibert.load_tokenizer(folder).encode("warm").tokens


def byte_level(folder, kind, **options):
    from tokenizers import ByteLevelBPETokenizer

    tokenizer = ByteLevelBPETokenizer()
    special = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", "<|endoftext|>"]
    tokenizer.train_from_iterator(TEXTS * 2, 290, special_tokens=special, show_progress=False)
    random_model(folder, kind, tokenizer.get_vocab_size() + 2, **options)
    tokenizer.save_model(str(folder))
    return folder


@pytest.mark.parametrize("has_json", [False, True])
@pytest.mark.parametrize("kind", ["RobertaModel", "GPT2Model"])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"add_prefix_space": True, "truncation_side": "left"},
        {"mask_token": {"__type": "AddedToken", "content": "<mask>", "lstrip": True}},
        {"sep_token": "<|endoftext|>", "additional_special_tokens": ["<e1>"]},
    ],
    ids=str,
)
def test_byte_level_settings(settings, kind, has_json, tmp_path, transformers):
    folder = byte_level(tmp_path / "model", getattr(transformers, kind))
    if has_json:
        as_json(folder, transformers)
    edit(folder / "tokenizer_config.json", **settings)
    assert_followed(folder, tmp_path)


def test_an_opening_token_needs_a_tokenizer_json(tmp_path, transformers):
    folder = byte_level(tmp_path / "model", transformers.GPT2Model)
    edit(folder / "tokenizer_config.json", add_bos_token=True)
    with pytest.raises(MinibertError, match=r"add_bos_token.*save_pretrained"):
        minibert.load(folder)
    assert_followed(as_json(folder, transformers), tmp_path)


@pytest.mark.parametrize(
    "settings",
    [{}, {"do_lower_case": False, "keep_accents": True}, {"add_prefix_space": False}],
    ids=str,
)
@pytest.mark.parametrize("name", ["Albert", "XLMRoberta"])
def test_sentencepiece_settings(name, settings, tmp_path, transformers):
    special = {
        "Albert": "<pad> <unk> [CLS] [SEP] [MASK]",
        "XLMRoberta": "<s> <pad> </s> <unk> <mask>",
    }
    pieces = [*special[name].split(), "▁", "▁the", '"', *(x for x in PIECES if len(x) == 1)]
    kind = transformers.AlbertModel if name == "Albert" else transformers.BertModel
    folder = random_model(tmp_path / "model", kind, len(pieces))
    tokenizer = getattr(transformers, f"{name}Tokenizer")(vocab=[(x, -1.0) for x in pieces])
    tokenizer.save_pretrained(folder)
    edit(folder / "tokenizer_config.json", **settings)
    assert_followed(folder, tmp_path)


def test_a_pair_model_tuned_from_one_without_segments(tmp_path, transformers):
    """Its tokenizer.json gives every token segment 0. Ours learns two, and says so when saved."""
    folder = as_json(bert(tmp_path / "base"), transformers)
    marks = {"cls": ["[CLS]", 2], "sep": ["[SEP]", 3], "trim_offsets": False}
    layout = {"type": "RobertaProcessing", "add_prefix_space": False, **marks}
    edit(folder / "tokenizer.json", post_processor=layout)
    edit(folder / "tokenizer_config.json", **GENERIC | WITH_SEGMENTS)
    assert_reads_as_transformers(folder)
    model = tuned("regress", folder, output=tmp_path / "tuned").model
    a, b = model.parameters["embeddings.token_type_embeddings.weight"].value
    assert abs(a - b).max() > 1e-3
    model.purpose = replace(model.purpose, max_length=None)
    assert_reads_as_transformers(tmp_path / "tuned", model)
    pair = [tuple(TEXTS)]
    assert_close(minibert.embed(tmp_path / "tuned", pair), minibert.embed(model, pair), 0)


def test_segments_that_roberta_would_not_read(tmp_path, transformers):
    folder = bert(tmp_path / "model")
    random_model(folder, transformers.RobertaModel, len(PIECES))
    edit(folder / "tokenizer_config.json", tokenizer_class="BertTokenizer", unk_token="<unk>")
    with pytest.raises(MinibertError, match=r"token_type_ids.*set model_input_names"):
        minibert.load(folder)
    edit(folder / "tokenizer_config.json", model_input_names=["input_ids", "attention_mask"])
    assert_followed(folder, tmp_path)


def test_added_tokens_need_embeddings_and_then_serve_every_task(tmp_path, transformers):
    folder = bert(tmp_path / "model", "ForMaskedLM", spare=0, max_position_embeddings=400)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer.add_tokens(["rye"])
    tokenizer.save_pretrained(folder)
    with pytest.raises(MinibertError, match=r"added tokens \('rye'\).*resize_token_embeddings"):
        minibert.load(folder)
    theirs = transformers.AutoModelForMaskedLM.from_pretrained(folder)
    theirs.resize_token_embeddings(len(tokenizer))
    theirs.save_pretrained(folder)
    assert_followed(folder, tmp_path)
    assert format_of(tmp_path / "saved") == 2
    (ours,) = minibert.fill_mask(folder, "rye [MASK].")
    wanted = transformers.pipeline("fill-mask", str(folder))("rye [MASK].")
    assert_close([g["probability"] for g in ours], [g["score"] for g in wanted], 1e-5)
    tagger = tuned("tag", folder).model
    assert minibert.predict(tagger, "warm rye, now")[0]["words"] == ["warm", "rye", ",", "now"]


@pytest.mark.parametrize(
    ("kind", "entries"),
    [
        ("DistilBertModel", {"num_attention_heads": 4}),
        ("GPT2Model", {"num_attention_heads": 4}),
        ("ModernBertModel", {"sliding_window": 2}),
    ],
)
def test_other_spellings_in_config_json(kind, entries, tmp_path, transformers):
    folder = as_json(bert(tmp_path), transformers)
    ids = dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id"], 0)
    random_model(folder, getattr(transformers, kind), len(PIECES), num_hidden_layers=2, **ids)
    edit(folder / "tokenizer_config.json", model_input_names=["input_ids", "attention_mask"])
    edit(folder / "config.json", **entries)
    assert_reads_as_transformers(folder)


@pytest.mark.parametrize("ours", ["classify", "tag", "choose"])
def test_our_note_lasts_only_as_long_as_its_head(ours, tmp_path, transformers):
    tuned(ours, bert(tmp_path / "base"), output=tmp_path / "ours")
    theirs = transformers.AutoModelForSequenceClassification.from_pretrained(
        tmp_path / "ours", num_labels=5, ignore_mismatched_sizes=True
    )
    theirs.save_pretrained(tmp_path / "ours")
    inputs = transformers.AutoTokenizer.from_pretrained(tmp_path / "ours")
    wanted = theirs(**inputs(*TEXTS, return_tensors="pt")).logits.softmax(1)[0].detach()
    (guess,) = minibert.predict(tmp_path / "ours", [tuple(TEXTS)])
    assert_close([*guess["probabilities"].values()], wanted, 1e-5)
    assert minibert.load(tmp_path / "ours").purpose.max_length == {"classify": 128}.get(ours)

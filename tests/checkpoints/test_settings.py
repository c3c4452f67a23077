"""Settings in a checkpoint's files that change the answer: each is followed, or named."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

import minibert
from minibert import MinibertError
from minibert.architectures.tensors import task_shapes
from minibert.checkpoints.purpose import storable_options
from tests.checkpoints.editing import edit, format_of
from tests.helpers import assert_close

TEXT, PAIR = "The mill turns when the wind is up", "fog"
TOKENIZER, ENCODER = "tokenizer_config.json", "sentence_bert_config.json"
SETTINGS, POOLING = "config_sentence_transformers.json", "1_Pooling/config.json"
MATRIX = np.random.default_rng(0).standard_normal((5, 24), np.float32)


@pytest.fixture
def theirs(folder, tmp_path):
    """Without our note, as another library would leave it."""
    edit(shutil.copytree(folder, tmp_path / "theirs") / "config.json", minibert=...)
    return tmp_path / "theirs"


@pytest.fixture
def sentence(theirs):
    list_modules(theirs, "Pooling", "Dense", "Normalize")
    edit(theirs / POOLING, pooling_mode_cls_token=True)
    edit(theirs / "2_Dense/config.json", out_features=5, bias=False)
    save_file({"linear.weight": MATRIX}, theirs / "2_Dense/model.safetensors")
    return theirs


def list_modules(folder, *kinds):
    modules = [
        {"type": f"sentence_transformers.models.{kind}", "path": f"{i}_{kind}" if i else ""}
        for i, kind in enumerate(["Transformer", *kinds])
    ]
    (folder / "modules.json").write_bytes(json.dumps(modules).encode())


def and_saved(folder):
    minibert.save(model := minibert.load(folder), folder.parent / "saved")
    return model, minibert.load(folder.parent / "saved")


def classifier(model, **purpose):
    new = model.create(model.config, model.tokenizer, task_shapes(model.config, "classify", 3))
    new.purpose = replace(new.purpose, task="classify", labels=("a", "b", "c"), **purpose)
    return new


def test_a_sentence_models_steps_in_their_order(sentence, model):
    edit(sentence / SETTINGS, prompts={"q": "find "}, default_prompt_name="q", truncate_dim=3)
    edit(sentence / ENCODER, max_seq_length=7)
    dense = np.tanh(minibert.embed(model, f"find {TEXT}", pooling="cls", max_length=7) @ MATRIX.T)
    for loaded in and_saved(sentence):
        assert_close(minibert.embed(loaded, TEXT), dense[:, :3] / np.linalg.norm(dense), 1e-6)
        assert_close(minibert.embed(loaded, TEXT, normalize=False), dense[:, :3], 1e-6)
        assert minibert.embed(loaded, TEXT, pooling="mean").shape == (1, 24)
    assert format_of(sentence.parent / "saved") == 2


def test_what_the_first_format_can_say_is_saved_in_it(sentence):
    list_modules(sentence, "Pooling", "Normalize")
    assert and_saved(sentence)[1].purpose.options == {"pooling": "cls", "normalize": True}
    assert format_of(sentence.parent / "saved") == 1


def test_truncation_keeps_the_end_at_the_tokenizers_limit(theirs, model):
    edit(theirs / TOKENIZER, truncation_side="left", model_max_length=5)
    whole = model.tokenizer.encode(TEXT).ids
    for loaded in and_saved(theirs):
        assert loaded.purpose.max_length == 5
        assert loaded.tokenizer.encode(TEXT, None, 5).ids == [whole[0], *whole[-4:]]
    assert format_of(theirs.parent / "saved") == 2


def test_a_tokenizer_without_segments(theirs, model):
    edit(theirs / TOKENIZER, model_input_names=["input_ids", "attention_mask"])
    batch = minibert.Batch.pack([model.tokenizer.encode(TEXT, PAIR)])
    wanted, _ = model.encode(replace(batch, segments=0 * batch.segments))
    assert abs(model.encode(batch)[0] - wanted).max() > 0.1
    for loaded in and_saved(theirs):
        assert_close(loaded.encode(batch)[0], wanted, 0)


@pytest.mark.parametrize(("version", "has_segments"), [("4.57.1", True), ("5.0.0", False)])
def test_the_generic_class_gave_segments_until_transformers_5(version, has_segments, theirs):
    edit(theirs / TOKENIZER, tokenizer_class="PreTrainedTokenizerFast", model_input_names=...)
    edit(theirs / "config.json", transformers_version=version)
    a, b = minibert.load(theirs).parameters["embeddings.token_type_embeddings.weight"].value
    assert (a != b).any() == has_segments


@pytest.mark.parametrize(
    ("file", "entries", "said"),
    [
        (TOKENIZER, {"tokenizer_class": "BertJapaneseTokenizer"}, "'BertJapaneseTokenizer'"),
        (TOKENIZER, {"auto_map": {"AutoTokenizer": ["a.B", None]}}, "auto_map"),
        (TOKENIZER, {"truncation_side": "middle"}, "truncation_side"),
        (TOKENIZER, {"do_lower_case": "false"}, "do_lower_case"),
        (TOKENIZER, {"added_tokens_decoder": [1]}, "malformed"),
        ("config.json", {"model_type": "deberta"}, "model_type 'deberta'"),
        ("config.json", {"is_causal": True}, "is_causal"),
        ("config.json", {"pruned_heads": {"0": [1]}}, "pruned_heads"),
        ("config.json", {"auto_map": {"AutoModel": "a.B"}}, "auto_map"),
        ("config.json", {"transformers_weights": "b.safetensors"}, "transformers_weights"),
        ("adapter_config.json", {}, "PEFT adapter"),
        ("2_Dense/config.json", {"out_features": 6}, "Dense module calls for"),
    ],
)
def test_refusals_name_the_setting(sentence, file, entries, said):
    edit(sentence / file, **entries)
    with pytest.raises(MinibertError, match=said):
        minibert.load(sentence)


@pytest.mark.parametrize(
    ("file", "entries", "said"),
    [
        (SETTINGS, {"model_type": "SparseEncoder"}, "SparseEncoder"),
        (SETTINGS, {"default_prompt_name": "lost"}, "default_prompt_name 'lost'"),
        (SETTINGS, {"truncate_dim": -2}, "truncate_dim"),
        (ENCODER, {"config_args": {"hidden_act": "relu"}}, "config_args"),
        (ENCODER, {"processing_kwargs": {"text": {"max_length": 3}}}, "processing_kwargs"),
        (ENCODER, {"transformer_task": "fill-mask"}, "transformer_task"),
        (ENCODER, {"next_years_setting": 1}, "next_years_setting"),
        (POOLING, {"pooling_mode": "median"}, "pooling_mode 'median'"),
        ("2_Dense/config.json", {"activation_function": "torch.nn.SiLU"}, "SiLU"),
        ("2_Dense/config.json", {"module_input_name": "token_embeddings"}, "module_input_name"),
        (None, ["WeightedLayerPooling", "Pooling"], "WeightedLayerPooling module after its Trans"),
    ],
)
def test_a_refused_sentence_model_still_has_its_encoder(sentence, file, entries, said, model):
    edit(sentence / file, **entries) if file else list_modules(sentence, *entries)
    with pytest.raises(MinibertError, match=f"{said}.*without modules.json"):
        minibert.load(sentence)
    (sentence / "modules.json").unlink()
    assert_close(minibert.embed(sentence, TEXT), minibert.embed(model, TEXT), 0)


@pytest.mark.parametrize(
    ("file", "content", "said"),
    [
        ("model.safetensors", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("vocab.txt", "[PAD]\ncafé\n".encode("latin-1"), "not UTF-8"),
        ("modules.json", b'[{"type": "a", "path": "../b"}]', "path within that folder"),
        (POOLING, None, "Pooling.config.json is missing"),
    ],
)
def test_damage_is_named(sentence, file, content, said):
    (sentence / file).write_bytes(content) if content else (sentence / file).unlink()
    with pytest.raises(MinibertError, match=said):
        minibert.load(sentence)


def test_spare_rows_pass_and_a_short_vocabulary_does_not(theirs, model, capsys):
    def warns(folder, lost):
        pieces = model.tokenizer.vocabulary[: len(model.tokenizer) - lost]
        (folder / "vocab.txt").write_bytes("\n".join(pieces).encode())
        minibert.load(folder)
        return "cut off" in capsys.readouterr().err

    assert not warns(theirs, 10) and warns(theirs, 100)
    roomy = model.create(replace(model.config, vocab_size=2000), model.tokenizer)
    minibert.save(roomy, theirs.parent / "roomy")
    assert not warns(theirs.parent / "roomy", 0) and warns(theirs.parent / "roomy", 1)


def test_a_casing_that_is_not_stated_is_announced(theirs, capsys):
    vocabulary = (theirs / "vocab.txt").read_bytes()
    (theirs / "vocab.txt").write_bytes(vocabulary.replace(b"\nz\n", b"\nZ\n"))
    edit(theirs / TOKENIZER, do_lower_case=..., strip_accents=...)
    assert minibert.load_tokenizer(theirs).encode("Z").tokens[1] == "Z"
    assert "does not set do_lower_case" in capsys.readouterr().err


def test_another_models_files_do_not_overrule_a_saved_one(sentence, model):
    (sentence / "model.safetensors").unlink()
    edit(sentence / "special_tokens_map.json", cls_token="[SEP]")
    edit(sentence / "tokenizer.json", model={})
    minibert.save(model, sentence)
    assert_close(minibert.embed(sentence, TEXT), minibert.embed(model, TEXT), 0)
    assert (sentence / "modules-2.json").exists()


@pytest.mark.parametrize(
    ("problem", "task", "options"),
    [
        ("multi_label_classification", "classify", {"multi_label": True}),
        ("single_label_classification", "classify", {}),
        ("regression", "multi-output regression", {}),
    ],
)
def test_problem_types(problem, task, options, model, tmp_path):
    minibert.save(classifier(model), tmp_path / "a")
    edit(tmp_path / "a/config.json", minibert=..., problem_type=problem)
    for loaded in and_saved(tmp_path / "a"):
        assert (loaded.purpose.task, loaded.purpose.options) == (task, options)
        assert loaded.purpose.labels == ("a", "b", "c")
    saved = json.loads((tmp_path / "saved/config.json").read_bytes())
    assert saved.get("problem_type") == (problem if options else None)
    assert saved["minibert"]["format"] == (2 if options else 1)


def test_numpy_values_are_saved_as_json(model, tmp_path):
    options = {"weights": np.eye(2), "more": {np.int64(1): (np.float32(0.5), np.True_)}}
    assert storable_options(options) == {"weights": [[1, 0], [0, 1]], "more": {1: [0.5, True]}}
    minibert.save(classifier(model, options=options, max_length=np.int64(9)), tmp_path)
    purpose = minibert.load(tmp_path).purpose
    assert purpose.options == {"weights": [[1, 0], [0, 1]], "more": {"1": [0.5, True]}}
    assert purpose.max_length == 9


@pytest.mark.parametrize("value", [{1}, np.array([np.nan]), [Path()], np.array([1j]), {(1, 2): 3}])
def test_other_values_are_refused_before_any_file_is_written(value, model, tmp_path):
    with pytest.raises(MinibertError, match="option 'odd' cannot be saved"):
        minibert.save(classifier(model, options={"fine": 1, "odd": value}), tmp_path / "new")
    assert not (tmp_path / "new").exists()


def test_spaces_around_a_vocabularys_pieces_are_named(tmp_path):
    (tmp_path / "vocab.txt").write_bytes(b"[PAD] \n[UNK] \n[CLS] \n[SEP] \n[MASK] \na \n")
    with pytest.raises(MinibertError, match="spaces around"):
        minibert.load_tokenizer(tmp_path)

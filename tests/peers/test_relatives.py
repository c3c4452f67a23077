import functools
import shutil

import numpy as np
import pytest

import minibert
from minibert.architectures.masked_lm import Hidden, MaskedLM
from minibert.architectures.tensors import masked_lm_weights
from minibert.checkpoints.formats import aliases
from minibert.model.heads import masked_lm_head
from minibert.relatives.gpt import NextToken
from minibert.workflows.tasks.task import infer
from tests.helpers import TASKS, assert_close, items_for, tuned
from tests.peers.bridge import assert_same_tensors, padded

pytestmark = pytest.mark.peers
KINDS = {"gpt2": "gpt", "roberta": "roberta", "albert": "albert", "modernbert": "modernbert"}
EACH = pytest.mark.parametrize("name", KINDS)
TEXTS = [("The ferry crosses the lake at dawn.", "It carries the the mail."), ("Snow fell.", None)]
tokenizer_of = functools.cache(minibert.load_tokenizer)


def inputs_for(model, encodings):
    return padded(encodings, model.config.segments > 1, model.tokenizer.pad_id)


def both(name, transformers, dtype):
    kind = (
        transformers.AutoModelForCausalLM if name == "gpt2" else transformers.AutoModelForMaskedLM
    )
    theirs = kind.from_pretrained(aliases()[name], attn_implementation="eager", dtype=dtype).eval()
    if name == "albert":  # its file has two output biases, and only the decoder's is used
        theirs.predictions.bias = theirs.predictions.decoder.bias
    ours = minibert.load(name, dtype=dtype)
    encodings = [ours.tokenizer.encode(*pair) for pair in TEXTS]
    return ours, theirs, encodings, inputs_for(ours, encodings)


def small(name):
    """A very small model of that kind, with the real tokenizer."""
    sizes = {"hidden_size": 8, "layers": 2, "heads": 2, "feed_forward_size": 12, "positions": 160}
    config = minibert.Config(vocab_size=len(tokenizer_of(name)), **sizes)
    model = minibert.Model.create(config, tokenizer_of(name), architecture=KINDS[name])
    with model.parameters.flat.edit() as values:
        values += 0.2 * np.random.default_rng(0).standard_normal(values.shape)
    return model


def reopened(folder, transformers):
    architecture = transformers.AutoConfig.from_pretrained(folder).architectures[0]
    theirs, report = getattr(transformers, architecture).from_pretrained(
        folder, dtype="float64", output_loading_info=True
    )
    assert not any(report.values())
    return minibert.load(folder, dtype=np.float64), theirs.eval()


@EACH
def test_logits_in_float32(name, transformers, torch):
    ours, theirs, encodings, inputs = both(name, transformers, "float32")
    with torch.no_grad():
        wanted = theirs(**inputs).logits[inputs["attention_mask"]].numpy()
    batch = minibert.Batch.pack(encodings, inference=True)
    rows = np.arange(len(batch.ids))
    for backend in "numpy", "cpu":
        with minibert.use(backend):
            if name == "gpt2":
                logits, _ = NextToken.guess(ours, batch, rows + 1)
            else:
                logits, _ = masked_lm_head(
                    ours.encode(batch)[0], rows, masked_lm_weights(ours), ours.config
                )
        assert_close(logits, wanted, 1e-3)
    if name != "gpt2":
        guess = minibert.fill_mask(ours, "Paris is the [MASK] of France.")[0][0]
        text = f"Paris is the {ours.tokenizer.vocabulary[ours.tokenizer.mask_id]} of France."
        other = transformers.pipeline("fill-mask", theirs, tokenizer=aliases()[name])(text)[0]
        assert guess["token"] == other["token_str"].strip() == "capital"
        assert_close(guess["probability"], other["score"], 1e-4)


@pytest.mark.parametrize("name", ["gpt2", "roberta", "albert"])  # ModernBERT has a file of its own
def test_states_and_gradients_in_float64(name, transformers, torch):
    ours, theirs, encodings, inputs = both(name, transformers, "float64")
    wanted, record = theirs(**inputs, output_hidden_states=True, output_attentions=True), []
    states, _ = ours.hidden_states(minibert.Batch.pack(encodings, inference=True), record)
    for state, other in zip(states, wanted.hidden_states, strict=True):
        assert_close(state, other[inputs["attention_mask"]].detach().numpy(), 1e-8)
    assert_close(record[-1][0], wanted.attentions[-1][0].detach().numpy(), 1e-8)

    # The loss is taken from their logits, since they would compute GPT-2's in float32.
    places = [np.arange(1, len(e.ids) - 1) for e in encodings]
    targets = [np.array(e.ids)[at] + (name != "gpt2") for e, at in zip(encodings, places)]
    logits = [rows[at - (name == "gpt2")] for rows, at in zip(wanted.logits, places)]
    other = torch.nn.functional.cross_entropy(torch.cat(logits), torch.tensor(np.hstack(targets)))
    items = [minibert.Item([e], Hidden(*t, None)) for e, *t in zip(encodings, places, targets)]
    ours_loss = NextToken(None, None, None).loss if name == "gpt2" else MaskedLM.loss
    loss, backward = ours_loss(ours, items, items, None)
    assert_close(loss, other.item(), 1e-8)
    other.backward()
    backward(1.0)
    # ALBERT's file has a pooler, which the masked-LM class leaves out.
    ours.parameters._named = {n: p for n, p in ours.parameters.items() if "pooler" not in n}
    assert_same_tensors(ours, theirs, "grad", 1e-8)


def test_greedy_text_is_identical(transformers):
    ours, theirs = (
        minibert.load("gpt2"),
        transformers.GPT2LMHeadModel.from_pretrained(aliases()["gpt2"]),
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(aliases()["gpt2"])
    for text in "The ferry left at dawn , and", "Snow closed the café on Monday.\nTL;DR:":
        ids = theirs.generate(
            **tokenizer(text, return_tensors="pt"), max_new_tokens=12, do_sample=False
        )
        with minibert.use("cpu"):
            assert minibert.generate(ours, text, tokens=12) == tokenizer.decode(ids[0])


@EACH
def test_tokenizers_agree_before_and_after_saving(name, tmp_path, transformers):
    minibert.save(small(name), tmp_path)
    pairs = [*TEXTS, ("  Naïve 🙂 犬,\tx\n", "don't"), ("a b " * 30, "c d " * 9)]
    for source in aliases()[name], tmp_path:
        ours = minibert.load_tokenizer(source)
        theirs = transformers.AutoTokenizer.from_pretrained(source)
        for text, pair in pairs:
            wanted = theirs(text, pair, truncation=True, max_length=30)
            assert ours.encode(text, pair, 30).ids == wanted["input_ids"]
    text = "The ferry  left"
    assert [text[p.start : p.end] for p in ours.pieces(text)][-1] == "left"
    assert ours.encode("a\ud800").ids


@EACH
@pytest.mark.parametrize("task_name", TASKS)
@pytest.mark.usefixtures("rotations_in_float64")
def test_fine_tuned_folders_open_in_transformers(name, task_name, tmp_path, transformers, torch):
    minibert.save(tuned(task_name, small(name), steps=1).model, tmp_path)
    ours, theirs = reopened(tmp_path, transformers)
    task, items = items_for(ours, 3)
    inputs = inputs_for(ours, [encoding for item in items for encoding in item.encodings])
    mask = inputs["attention_mask"]
    if task_name == "choose" and name != "gpt2":
        inputs = {key: x.view(3, 4, -1) for key, x in inputs.items()}
    with torch.no_grad():
        out = theirs(**inputs)
    wanted = (
        torch.stack([out.start_logits, out.end_logits], -1) if task_name == "qa" else out.logits
    )
    got = np.concatenate(infer(task, ours, items))
    assert_close(got, (wanted[mask] if task.per_token else wanted.reshape(got.shape)).numpy(), 1e-8)

    # Other people's folders have no note from us, and say what they are for in their class's name.
    config = (tmp_path / "config.json").read_text(encoding="utf-8")
    (tmp_path / "config.json").write_text(config.replace('"minibert"', '"x"'), encoding="utf-8")
    as_theirs = "regress" if (name, task_name) == ("gpt2", "choose") else task_name
    assert minibert.load(tmp_path).purpose.task == as_theirs


@EACH
def test_words_and_answers_are_whole(name):
    model = small(name)
    (tags,) = minibert.predict(tuned("tag", model, steps=1).model, "Zelmirova's café, again.")
    assert tags["words"] == ["Zelmirova", "'", "s", "café", ",", "again", "."]
    task = minibert.Task.of(tuned("qa", model, steps=1).model)
    (example,) = task.check([minibert.Example("Who?", "It was old Zelmirova there.", "Zelmirova")])
    (item,) = task.prepare(example, model.tokenizer, 64)
    logits = np.zeros((len(item.encodings[0].ids), 2))
    logits[item.target.first, 0] = logits[item.target.last, 1] = 1
    assert task.decode(example, [item], [logits])["answer"] == "Zelmirova"


@EACH
def test_further_pretraining_opens_in_transformers(name, tmp_path, transformers):
    settings = minibert.Settings(steps=2, batch_size=2, max_length=16, save_every=1)
    options = {} if name == "gpt2" else {"whole_word": True}
    minibert.pretrain("sample", model=small(name), output=tmp_path, settings=settings, **options)
    assert not (tmp_path / "checkpoint").exists()
    assert_same_tensors(*reopened(tmp_path, transformers), "value", 0)


def test_a_downloaded_model_works_offline(tmp_path, monkeypatch):
    wanted = tokenizer_of("albert").encode("Snow fell.")
    minibert.download("albert", output=tmp_path)
    monkeypatch.setenv("MINIBERT_OFFLINE", "1")
    monkeypatch.setenv("MINIBERT_DATA", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "no hub"))
    assert minibert.load("albert").tokenizer.encode("Snow fell.") == wanted
    shutil.rmtree(tmp_path / "models")
    with pytest.raises(minibert.MinibertError, match="MINIBERT_OFFLINE"):
        minibert.load("albert")

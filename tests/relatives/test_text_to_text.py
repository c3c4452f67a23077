"""T5's spans, its decoder and cache, and the task of a text for a text."""

import json
import math
from collections import defaultdict

import numpy as np
import pytest

import minibert
from minibert import Example, MinibertError, Settings
from minibert.architectures.continuation import continuation
from minibert.architectures.pretraining import batch_of_ids
from minibert.architectures.text_to_text import forced, write
from minibert.gradcheck.model_cases import CONFIG, TOKENIZER, wide_model
from minibert.ops.past import Past
from minibert.pretraining.span_corruption import cut_out, noise_spans
from minibert.relatives.gpt import NextToken
from minibert.relatives.t5 import T5, T5Config, read
from minibert.workflows.tasks.bleu import bleu
from tests.helpers import assert_close, small_relative, tuned

SOURCES = [np.array([2, 5, 6, 7, 3]), np.array([2, 8, 3]), np.array([2, 9, 10, 11, 12, 3])]
SIZE = minibert.Config(hidden_size=32, layers=1, heads=2, feed_forward_size=64, positions=16)


@pytest.fixture(scope="module")
def t5():
    config = T5Config(**vars(CONFIG), decoder_layers=2, head_size=3, tied=False)
    return wide_model(T5.pretraining.head_shapes(config), 3, T5, config)


def test_spans_hide_their_share_never_touch_and_can_be_put_back():
    rng = np.random.default_rng(0)
    for length, rate in [(1, 0.15), (2, 1.0), (9, 0.9), (40, 0.15), (200, 0.15)] * 20:
        spans, ids = noise_spans(length, rate, rng), list(range(length))
        assert sum(stop - start for start, stop in spans) == max(1, round(rate * length))
        assert (np.diff(np.ravel(spans)) > 0).all() and spans[-1][1] <= length
        assert len(spans) == 10 or length < 200
        source, target = cut_out(ids, spans, list(range(-1, -99, -1)))
        parts = np.split(target, np.flatnonzero(np.array(target) < 0))[1:]
        filling = {part[0]: part[1:] for part in parts}
        assert [x for token in source for x in filling.get(token, [token])] == ids


def test_each_guess_moves_with_its_whole_source_and_the_target_before_it(t5):
    def logits(sources, targets):
        return forced(t5, batch_of_ids(sources), targets)[0]

    def changed(texts, at):
        return [np.where(np.arange(len(texts[0])) == at, 13, texts[0]), *texts[1:]]

    targets = [np.array([6, 7, 8, 3]), np.array([9, 10, 11, 12, 5, 3]), np.array([3])]
    before = logits(SOURCES, targets)
    for at in range(5):
        moved = abs(logits(changed(SOURCES, at), targets) - before).max(axis=1) > 1e-6
        assert moved.tolist() == [True] * 4 + [False] * 7
    for at in range(4):
        moved = abs(logits(SOURCES, changed(targets, at)) - before).max(axis=1) > 1e-6
        assert moved.tolist() == [at < row < 4 for row in range(11)]


@pytest.mark.parametrize("kind", ["t5", "gpt"])
def test_the_cache_gives_the_logits_of_a_whole_pass(kind, t5):
    def gpt(batch):
        return NextToken.guess(small_relative("gpt"), batch, np.arange(len(batch.ids)) + 1)

    decode = read(t5, batch_of_ids(SOURCES)) if kind == "t5" else gpt
    texts, pasts = np.random.default_rng(0).integers(5, 15, (3, 9)), defaultdict(Past)
    wanted = decode(batch_of_ids(texts))[0].reshape(3, 9, -1)
    for start, stop in (0, 3), (3, 4), (4, 5), (5, 9):
        logits, _ = decode(continuation(texts[:, :stop], start, pasts))
        assert_close(logits.reshape(3, stop - start, -1), wanted[:, start:stop], 1e-5)


def test_gpt_puts_one_token_through_its_layers_for_each_that_it_writes(monkeypatch):
    model, sizes, encode = small_relative("gpt"), [], minibert.Model.hidden_states

    def counting(self, batch):
        sizes.append(len(batch.ids))
        return encode(self, batch)

    monkeypatch.setattr(minibert.Model, "hidden_states", counting)
    text = minibert.generate(model, "The ferry left", tokens=4)
    with minibert.use(attention=lambda *args, **options: NotImplemented):  # the user's own
        assert minibert.generate(model, "The ferry left", tokens=4) == text
    first = sizes[0]
    assert sizes == [first, 1, 1, 1, *range(first, first + 4)]


@pytest.fixture(scope="module")
def sorter(tmp_path_factory):
    """Fine-tuned to sort letters."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("sorter")
    texts = [rng.permutation(list("abcde"))[: rng.integers(1, 6)] for _ in range(600)]
    examples = [Example(" ".join(x), label=" ".join(sorted(x))) for x in texts]
    start = minibert.Model.create(SIZE, TOKENIZER, architecture="t5")
    settings = Settings(steps=120, batch_size=16, lr=5e-3, dropout=0)
    options = {"dev": examples[:60], "model": start, "settings": settings, "output": folder}
    return folder, minibert.finetune("seq2seq", examples[60:], **options).metrics, examples[:60]


def test_it_learns_a_task_and_the_saved_model_does_it(sorter, tmp_path):
    folder, metrics, dev = sorter
    assert metrics["exact_match"] > 0.8 and metrics["bleu"] > metrics["bleu_baseline"] + 0.3
    assert minibert.evaluate(folder, dev) == metrics
    assert minibert.predict(folder, "c a b") == [{"text": "a b c"}]
    assert minibert.generate(folder, "c a b") == "a b c"
    (tmp_path / "in.csv").write_bytes(b"id,source,target\n1,c a b,a b c\n")
    minibert.predict_file(folder, tmp_path / "in.csv", tmp_path / "out.csv")
    lines = (tmp_path / "out.csv").read_text(encoding="utf-8-sig").splitlines()
    assert lines == ["id,source,target,predicted_text", "1,c a b,a b c,a b c"]


def test_texts_that_end_at_different_times_are_written_as_if_alone(sorter, capsys):
    model = minibert.load(sorter[0])
    sources = [TOKENIZER.encode(example.text).ids for example in sorter[2][:12]]
    together = write(model, sources, 5)
    assert together == [write(model, [source], 5)[0] for source in sources]
    assert len(set(map(len, together))) > 2 and max(map(len, together)) == 5
    assert minibert.generate(model, "c a b", tokens=2) == "a b"
    assert "raise --tokens" in capsys.readouterr().err


def test_a_learned_vocabulary_gets_sentinels_and_a_mask_stands_for_one(monkeypatch):
    options = {"size": SIZE, "vocab_size": 150, "settings": Settings(steps=1), "mask_rate": 0.3}
    model, metrics, _ = minibert.pretrain("sample", architecture="t5", **options)
    assert model.tokenizer.vocabulary[-100::99] == ("<extra_id_0>", "<extra_id_99>")
    assert metrics["lm_loss"] == pytest.approx(math.log(len(model.tokenizer) - 101), abs=1)
    monkeypatch.setattr("minibert.workflows.generate.write", lambda model, sources, most: sources)
    assert minibert.generate(model, "[MASK] a [MASK]") == "<extra_id_0> a <extra_id_1>"


def test_the_decoder_is_kept_for_seq2seq_and_for_several_tasks_and_else_left_behind():
    start, settings = small_relative("t5"), Settings(steps=1, lr=1e-9, max_length=8)
    tasks = {"mood": ("classify", "sample"), "german": ("seq2seq", "sample", "sample")}
    alone = minibert.finetune("seq2seq", "sample", model=start, settings=settings)
    for model in (
        alone.model,
        minibert.multitask(tasks, model=start, settings=settings)["german"][0],
    ):
        assert_close(model.parameters.flat.value, start.parameters.flat.value, 1e-6)
    classifier = tuned("classify", start).model
    assert not any(name.startswith("decoder.") for name in classifier.parameters)
    with pytest.raises(MinibertError, match="a decoder can generate"):
        minibert.generate(classifier, "The ferry")


def test_what_makes_no_sense_is_refused(model, tmp_path):
    t5 = small_relative("t5")
    for options, message in [
        ({"model": model}, "needs a model with a decoder"),
        ({"model": t5, "frozen": True}, "seq2seq has none"),
        ({"model": t5, "dev": [Example("a", label=3)]}, "Input 1 has no text for its target"),
    ]:
        with pytest.raises(MinibertError, match=message):
            minibert.finetune("seq2seq", "sample", **options)
    with pytest.raises(MinibertError, match="in its own way; leave out --whole-word"):
        minibert.pretrain("sample", architecture="t5", whole_word=True)
    with pytest.raises(MinibertError, match="must have 1 to 94"):
        minibert.generate(t5, "a " * 95)
    minibert.save(t5, tmp_path)
    stored = json.loads((tmp_path / "config.json").read_bytes())
    for key, value, message in [
        ("num_decoder_layers", 1, "decoder.layer.1.* no such tensor"),
        ("num_decoder_layers", 10**9, "decoder_layers must be"),
        ("decoder_start_token_id", -1, "start_id must be"),
    ]:
        (tmp_path / "config.json").write_bytes(json.dumps(stored | {key: value}).encode())
        with pytest.raises(MinibertError, match=message):
            minibert.load(tmp_path)


def test_bleu_by_hand():
    written, wanted = [list("aabcde"), list("xy")], [list("abcdefg"), list("xyz")]
    assert_close(
        bleu(written, wanted), math.exp(1 - 10 / 8) * (7 / 8 * 5 / 6 * 3 / 4 * 2 / 3) ** 0.25, 1e-12
    )
    assert (bleu(wanted, wanted), bleu([[]], wanted[:1])) == (1, 0)

from collections import Counter

import numpy as np
import pytest

import minibert
from minibert import Config, MinibertError, Settings
from minibert.architectures.masked_lm import MaskedLM
from minibert.architectures.pretraining import Options
from minibert.data.corpus import Corpus
from minibert.gradcheck.model_cases import TOKENIZER
from minibert.pretraining.masking import choose_tokens, hide_tokens
from minibert.pretraining.pairs import IS_NEXT
from tests.helpers import sample_tokenizer

SMALL = Config(hidden_size=32, layers=1, heads=2, feed_forward_size=64, positions=32)


def test_fifteen_percent_at_80_10_10_and_never_a_special_token():
    tokenizer, rng, fates = sample_tokenizer(), np.random.default_rng(0), Counter()
    ids = np.array([*tokenizer.encode("a " * 50, "a " * 50).ids, tokenizer.pad_id])
    vocabulary = MaskedLM(None, None, tokenizer).vocabulary
    for _ in range(600):
        positions = choose_tokens(ids, vocabulary, Options().mask_rate, rng)
        seen, originals = hide_tokens(ids, positions, vocabulary, rng), ids[positions]
        assert len(set(positions)) == 15 and set(originals) == {ids[1]}
        assert (np.delete(seen, positions) == np.delete(ids, positions)).all()
        fates.update(
            {tokenizer.mask_id: "mask", ids[1]: "same"}.get(i, "other") for i in seen[positions]
        )
    assert fates["mask"] / 9000 == pytest.approx(0.8, abs=0.015)
    assert fates["same"] / 9000 == pytest.approx(0.1, abs=0.015)


def chosen_in(text, whole_word, rate=0.15):
    with Corpus([(0, text)], TOKENIZER, room=20) as corpus:
        objective = MaskedLM(corpus, np.arange(1), TOKENIZER, Options(rate, whole_word))
        items = objective.items(np.zeros(60, int), np.random.default_rng(0))
    return {tuple(item.target.positions) for item in items}


@pytest.mark.parametrize("whole_word", [False, True])
def test_at_least_one_token_is_masked(whole_word):
    assert chosen_in("a", whole_word) == {(1,)}


def test_whole_words_are_masked_together():
    assert chosen_in("cab d ea", whole_word=True) == {(1, 2, 3), (4,), (5, 6)}


def test_half_the_pairs_follow_and_the_rest_come_from_another_document():
    lines = [(n, f"{letter} " * 3) for n, letter in enumerate("abc") for _ in range(5)]
    rng, labels = np.random.default_rng(0), []
    with Corpus(lines, TOKENIZER, room=7) as corpus:
        pairer = MaskedLM(corpus, np.arange(len(corpus)), TOKENIZER).pair
        for index in list(range(len(corpus))) * 100:
            a, b, label = pairer(index, rng)
            assert (a[0] == b[0]) == (label == IS_NEXT == 0) and len(a) + len(b) <= 7
            labels.append(label)
    assert np.mean(labels) == pytest.approx(0.5, abs=0.05)


def test_a_long_sentence_loses_no_token():
    text = "a b c d e f g h a b c"
    with Corpus([(0, text), (0, "d")], TOKENIZER, room=4) as corpus:
        passages = [corpus.passage(index)[0] for index in range(len(corpus))]
    assert TOKENIZER.decode(np.concatenate(passages)) == f"{text} d"
    assert max(map(len, passages)) == 4


@pytest.mark.parametrize("label", [0, 1])
def test_both_next_sentence_classes_give_gradient(model, label):
    tokenizer = model.tokenizer
    with Corpus(enumerate(["the ferry left", "the mill turned"]), tokenizer, 20) as corpus:
        both = np.arange(2)
        objective = MaskedLM(corpus, both, tokenizer, Options(paired=True))
        drawn = objective.items(np.zeros(20, int), np.random.default_rng(0))
    items = [item for item in drawn if item.target.pair_label == label]
    MaskedLM.loss(model, items, items, None)[1](1.0)
    assert model.parameters["cls.seq_relationship.bias"].grad[label] < -0.1


def test_pretraining_from_scratch_beats_the_unigram_baseline(tmp_path):
    rng = np.random.default_rng(0)
    lines = [" ".join([word] * 12) for word in rng.choice(["红", "绿", "蓝", "黄"], 200)]
    (tmp_path / "a.txt").write_bytes("\n\n".join(lines).encode())
    settings = Settings(steps=120, batch_size=8, lr=1e-2)
    metrics = minibert.pretrain(tmp_path, size=SMALL, quick_start=True, settings=settings).metrics
    assert metrics["unigram_loss"] == pytest.approx(np.log(4), abs=0.1)
    assert metrics["mlm_loss"] < 0.7


def test_one_document_needs_next_sentence_switched_off(tmp_path):
    (tmp_path / "a.txt").write_bytes(b"The mill turns all day.\n" * 50)
    options = {"size": SMALL, "settings": Settings(steps=1)}
    with pytest.raises(MinibertError, match=r"only one document.*--no-next-sentence"):
        minibert.pretrain(tmp_path / "a.txt", **options)
    result = minibert.pretrain(tmp_path / "a.txt", next_sentence=False, **options)
    assert "next_sentence_accuracy" not in result.metrics and result.metrics["mlm_loss"] > 0

from dataclasses import replace

import numpy as np
import pytest

import minibert
from minibert import Batch, MinibertError, Settings
from minibert.architectures.language_modelling import LanguageModelling
from minibert.data.corpus import Corpus
from minibert.gradcheck.cases import Sizes, operation_cases
from minibert.gradcheck.conformance import check_case
from minibert.gradcheck.model_cases import TOKENIZER
from minibert.ops import Dense
from minibert.ops.lstm import LstmWeights, lstm
from minibert.relatives.word2vec import WINDOW, NegativeSampling
from tests.helpers import assert_close, small_relative

LENGTHS = np.array([12, 3, 6])
SMALL = minibert.Config(hidden_size=16, layers=1, heads=2, feed_forward_size=32, positions=32)
# May the guess at a token depend on the token at this distance? One rule for each guess.
MAY_SEE = {
    "gpt": [lambda distance: distance < 0],
    "elmo": [lambda distance: distance < 0, lambda distance: distance > 0],
    "word2vec": [lambda distance: (distance != 0) & (abs(distance) <= WINDOW)],
}


@pytest.mark.parametrize("backend", ["numpy", "cpu"])
@pytest.mark.parametrize("architecture", MAY_SEE)
def test_no_guess_sees_its_own_target_and_each_sees_all_that_it_may(architecture, backend):
    model, ids = small_relative(architecture), np.arange(10, 10 + LENGTHS.sum())
    batch = Batch(ids, np.zeros_like(ids), LENGTHS, minibert.dropout_keys(0, 0, 3))
    sequence = np.repeat(np.arange(3), LENGTHS)
    rows = np.flatnonzero((batch.positions > 0) & (batch.positions < LENGTHS[sequence] - 1))
    with minibert.use(backend):
        before, _ = model.architecture.pretraining.guess(model, batch, rows)
        assert np.isfinite(before).all()
        for changed in range(len(ids)):
            after, _ = model.architecture.pretraining.guess(
                model, replace(batch, ids=np.where(ids == ids[changed], 99, ids)), rows
            )
            together = sequence[rows] == sequence[changed]
            wanted = [together & rule(changed - rows) for rule in MAY_SEE[architecture]]
            assert (after != before).any(axis=1).tolist() == np.concatenate(wanted).tolist()


@pytest.mark.parametrize("architecture", MAY_SEE)
def test_random_text_cannot_be_learned_and_regular_text_can(architecture, tmp_path):
    """Through the whole command: a leak in the data or the loss would beat chance too."""
    rng, letters, losses = np.random.default_rng(0), np.array(list("abcd")), []
    for documents in rng.choice(letters, (400, 8)), np.repeat(rng.choice(letters, (400, 1)), 8, 1):
        (tmp_path / "text").write_bytes("\n\n".join(map(" ".join, documents)).encode())
        settings = Settings(steps=60, batch_size=8, lr=3e-2, dropout=0)
        _, metrics, _ = minibert.pretrain(
            tmp_path / "text",
            architecture=architecture,
            size=SMALL,
            vocab=TOKENIZER,
            settings=settings,
        )
        assert metrics["unigram_loss"] == pytest.approx(np.log(4), abs=0.1)
        losses.append(metrics["lm_loss"])
    assert losses[0] > np.log(4) - 0.05 and losses[1] < 0.6 * np.log(4)


@pytest.mark.parametrize("backend", ["cpu", "emulator"])
def test_causal_attention_on_other_backends(backend):
    case = next(case for case in operation_cases(Sizes()) if case.name == "attention, causal")
    report = check_case(case._replace(args=(case.args[0][:3], np.array([3]), 2)), backend)
    assert report, report


def test_the_lstm_follows_the_textbook_equations():
    rng = np.random.default_rng(0)
    x, w, b, u = (rng.standard_normal(shape) for shape in [(5, 3), (8, 3), 8, (8, 2)])
    weights = LstmWeights(
        Dense(minibert.Parameter(w), minibert.Parameter(b)), minibert.Parameter(u)
    )
    wanted = []
    for sequence in x[:2], x[2:]:
        h = c = np.zeros(2)
        for token in sequence:
            z = (w @ token + u @ h + b).reshape(4, 2)
            i, f, o = 1 / (1 + np.exp(-z[:3]))
            c = f * c + i * np.tanh(z[3])
            wanted.append(h := o * np.tanh(c))
    assert_close(lstm(x, np.array([2, 3]), weights)[0], wanted, 1e-12)


def test_negatives_follow_the_counts_to_the_power_of_three_quarters():
    with Corpus([(0, "a " * 809 + "b " * 159)], TOKENIZER, room=1000) as corpus:
        objective = NegativeSampling(corpus, np.arange(1), TOKENIZER)
        (item,) = objective.items(np.arange(1), np.random.default_rng(0))
        (plain,) = LanguageModelling.items(objective, np.arange(1), None)
    assert item.encodings == plain.encodings and item.target.shape == (968, 5)
    a, b = (np.sum(item.target == TOKENIZER.vocabulary.index(letter)) for letter in "ab")
    assert a / b == pytest.approx((3 / 2) ** 3, rel=0.1)


def test_generate_writes_what_it_learned(tmp_path):
    (tmp_path / "text").write_bytes(b"a b c d e f g h\n\n" * 40)
    settings = Settings(steps=50, batch_size=2, lr=2e-2, dropout=0, max_length=10)
    options = {"size": SMALL, "vocab": TOKENIZER, "quick_start": True, "settings": settings}
    model = minibert.pretrain(tmp_path / "text", architecture="gpt", **options).model
    assert minibert.generate(model, "A  b", tokens=4) == "A  b c d e f"
    assert len(minibert.generate(model, "a", tokens=30).split()) == 31  # past its ten positions
    model.tokenizer = minibert.Tokenizer(TOKENIZER.vocabulary)
    model.tokenizer.sep_id = TOKENIZER.vocabulary.index("e")
    assert minibert.generate(model, "a b", tokens=9) == "a b c d"
    for text, tokens, message in [
        (" ", 1, "empty"),
        ("a", 0, "--tokens"),
        ("a " * 10, 1, "1 to 9"),
    ]:
        with pytest.raises(MinibertError, match=message):
            minibert.generate(model, text, tokens=tokens)


def test_what_makes_no_sense_is_refused(model):
    for other in model, small_relative("elmo"):
        with pytest.raises(MinibertError, match="left-to-right Transformer"):
            minibert.generate(other, "The ferry")
    with pytest.raises(MinibertError, match="GPT was not trained on masks"):
        minibert.fill_mask(small_relative("gpt"), "The [MASK] left.")
    for options, message in [
        ({"architecture": "bart"}, "no architecture 'bart'"),
        ({"architecture": "gpt", "model": model}, "give it alone"),
        ({"architecture": "gpt", "mask_rate": 0.3}, "neither masks nor pairs"),
        ({"model": small_relative("word2vec"), "next_sentence": True}, "neither masks nor pairs"),
        ({"architecture": "elmo", "quick_start": True}, "ELMo has none"),
        ({"columns": {"text": 1}}, "add --task"),
    ]:
        with pytest.raises(MinibertError, match=message):
            minibert.pretrain("sample", **options)

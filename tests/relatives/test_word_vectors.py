"""GloVe's counts, and fastText's letters."""

import zlib

import numpy as np

import minibert
from minibert.architectures.pretraining import batch_of_ids
from minibert.data.corpus import Corpus
from minibert.gradcheck.model_cases import CONFIG, TOKENIZER, small_model
from minibert.relatives import fasttext, glove
from tests.helpers import assert_close


def test_neighbours_count_by_their_distance_and_only_within_a_text():
    counts = glove.cooccurrences(batch_of_ids([np.array([0, 1, 0, 2, 2, 3]), np.array([4])]), 5)
    wanted = np.zeros((5, 5))
    wanted[0, :4] = 1 / 2, 2, 1 / 3 + 1 / 4 + 1 + 1 / 2, 1 / 3
    wanted[1, 2:4], wanted[2, 2:4] = (1 / 2 + 1 / 3, 1 / 4), (1, 1 / 2 + 1)
    assert_close(counts.toarray(), wanted + wanted.T, 1e-12)


def test_an_epoch_of_glove_has_every_count_once(monkeypatch):
    monkeypatch.setattr(glove, "CELLS", 4)
    with Corpus(enumerate(["a b a c", "d e"]), TOKENIZER, room=9) as corpus:
        objective = glove.Counts(corpus, np.arange(2), TOKENIZER)
        items = objective.items(np.arange(len(objective)), None)
    found = np.zeros((len(TOKENIZER),) * 2)
    for item in items:
        np.add.at(found, (item.encodings[0].ids, item.target[0]), item.target[1])
    batch = minibert.Batch.pack([TOKENIZER.encode(text) for text in ("a b a c", "d e")])
    assert_close(found, glove.cooccurrences(batch, len(TOKENIZER)).toarray(), 1e-12)


def test_gloves_loss_is_equation_8():
    model = small_model(glove.Counts.head_shapes(CONFIG), architecture="glove")
    w, c, b, other_b = (parameter.value for parameter in model.parameters.values())
    loss, _ = glove.glove_loss(model, np.array([5, 6]), np.array([7, 5]), np.array([6.25, 400]), 4)
    errors = (
        w[5] @ c[7] + b[5] + other_b[7] - np.log(6.25),
        w[6] @ c[5] + b[6] + other_b[5] - np.log(400),
    )
    assert_close(loss, (errors[0] ** 2 / 8 + errors[1] ** 2) / 4, 1e-5)


def test_a_word_of_any_pieces_is_the_mean_of_its_runs_of_letters():
    runs = ["<cab>", "<ca", "cab", "ab>", "<cab", "cab>"]
    assert fasttext.ngrams("cab") == runs and max(map(len, fasttext.ngrams("ferries")[1:])) == 6
    model = small_model({}, architecture="fasttext")
    table = model.parameters[fasttext.NGRAMS].value
    wanted = table[[zlib.crc32(run.encode()) % len(table) for run in runs]].mean(axis=0)
    encoding = TOKENIZER.encode("d cab")
    assert encoding.tokens[2:5] == ["c", "##a", "##b"]
    assert_close(model.encode(minibert.Batch.pack([encoding]))[0][2:5], [wanted] * 3, 1e-6)


def test_a_piece_is_guessed_from_four_words_on_each_side_and_not_from_its_own():
    model = small_model(fasttext.FromLetters.head_shapes(CONFIG), architecture="fasttext")

    def guess(text):
        batch = minibert.Batch.pack([TOKENIZER.encode(text), TOKENIZER.encode("h")])
        return fasttext.FromLetters.guess(model, batch, np.array([2]))[0]

    words = ["a", "cab", "da", "eb", "fa", "gb", "a"]
    others = (" ".join([*words[:i], "h" + words[i][1:], *words[i + 1 :]]) for i in range(7))
    moved = [abs(guess(text) - guess(" ".join(words))).max() > 1e-6 for text in others]
    assert moved == [True, False, True, True, True, True, False]

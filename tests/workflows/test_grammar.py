import json
import math

import numpy as np
import pytest
from scipy.special import log_softmax

import minibert
from minibert import MinibertError
from minibert.architectures.likelihood import log_likelihoods
from minibert.cli import main
from tests.helpers import assert_close, small_relative, tuned

PAIRS = [("The ferry left.", "The ferry leave."), ("It rains, I think.", "It rain, I think.")]
PAIRS += [("We are here.", "We is here.")]


def test_pseudo_log_likelihood_is_what_fill_mask_gives_token_by_token(model):
    words = ["the", "ferry", "was", "the", "."]
    ids = model.tokenizer.encode(" ".join(words)).ids[1:-1]
    assert len(ids) == len(words)
    wanted = 0
    for at, word in enumerate(words):
        text = " ".join([*words[:at], "[MASK]", *words[at + 1 :]])
        (guesses,) = minibert.fill_mask(model, text, top_k=len(model.tokenizer))
        wanted += math.log(next(g["probability"] for g in guesses if g["token"] == word))
    many = [ids[:2], *[ids] * 150]  # several batches, which part in the middle of a sentence
    assert_close(log_likelihoods(model, many)[1:], [wanted] * 150, 1e-4)


def test_a_left_to_right_model_gives_the_likelihood_of_each_token_after_those_before():
    model, ids, wanted = small_relative("gpt"), [20, 31, 20, 44], 0
    table = model.parameters["embeddings.word_embeddings.weight"].value
    for at, token in enumerate(ids):
        before = np.array([model.tokenizer.cls_id, *ids[:at]])
        hidden, _ = model.encode(minibert.Batch(before, 0 * before, np.array([at + 1])))
        wanted += log_softmax(table @ hidden[-1])[token]
    assert_close(log_likelihoods(model, [ids[:1], ids])[1], wanted, 1e-4)


def test_the_likelier_sentence_wins_and_a_tie_is_half_right(model):
    ids = [[model.tokenizer.encode(text).ids[1:-1] for text in pair] for pair in PAIRS]
    wins = [np.subtract(*log_likelihoods(model, pair)) > 0 for pair in ids]
    assert_close(minibert.evaluate(model, PAIRS)["accuracy"], np.mean(wins), 1e-12)
    swapped = minibert.evaluate(model, [pair[::-1] for pair in PAIRS])
    assert_close(swapped["accuracy"], 1 - np.mean(wins), 1e-12)
    assert minibert.evaluate(model, [("The end.", "the end.")])["accuracy"] == 0.5


def test_token_counts_prefer_common_tokens_and_know_no_order(model):
    pairs = {
        "common": ("of the", "of war"),
        "rare": ("in red", "in a"),
        "order": ("a b c", "c b a"),
    }
    examples = [minibert.Example(*pair, label=name) for name, pair in pairs.items()]
    rows = minibert.evaluate(model, examples)["per_paradigm"]
    assert [rows[name]["unigram_baseline"] for name in pairs] == [1, 0, 0.5]


def table(header, separator=",", order=slice(None)):
    rows = (separator.join(f'"{text}"' for text in pair[order]) for pair in PAIRS)
    return "\n".join([header, *rows])


FILES = {
    "p.jsonl": "\n".join(json.dumps({"sentence_good": a, "sentence_bad": b}) for a, b in PAIRS),
    "p.csv": table("good,bad"),
    "p.excel.csv": "\ufeff" + table("Ungrammatical;Grammatical", ";", slice(None, None, -1)),
    "p.tsv": table("Sentence bad\tSentence good", "\t", slice(None, None, -1)),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_of_pairs_scores_as_its_pairs_do(model, tmp_path, name):
    (tmp_path / name).write_text(FILES[name], encoding="utf-8")
    wanted = minibert.evaluate(model, [minibert.Example(*pair, label="p") for pair in PAIRS])
    assert minibert.evaluate(model, tmp_path / name) == wanted == minibert.evaluate(model, tmp_path)


@pytest.mark.parametrize("header", ["sentence1,sentence2", ""])
def test_which_sentence_is_the_good_one_is_never_guessed(model, tmp_path, header):
    (tmp_path / "p.csv").write_text(table(header), encoding="utf-8")
    with pytest.raises(MinibertError, match="--text-column"):
        minibert.evaluate(model, tmp_path / "p.csv")
    scores = minibert.evaluate(model, tmp_path / "p.csv", columns={"text": 1, "pair": 2})
    assert scores["accuracy"] == minibert.evaluate(model, PAIRS)["accuracy"]


def test_the_command_shows_a_row_for_each_paradigm_as_text(folder, tmp_path, capsys):
    rows = ["good,bad,paradigm", "a b,b a,order", "it is,it are,\x1b[2Jnumber", "a c,c a,order"]
    (tmp_path / "p.csv").write_text("\n".join(rows), encoding="utf-8")
    with pytest.raises(SystemExit, match="0"):
        main(["evaluate", "--model", str(folder), "--data", str(tmp_path / "p.csv")])
    *_, header, order, number = (line.split() for line in capsys.readouterr().out.splitlines())
    assert header == ["paradigm", "accuracy", "unigram_baseline", "count"]
    assert (order[0], *order[2:], number[0]) == ("order", "0.5000", "2", r"\x1b[2Jnumber")


def test_what_cannot_be_scored_says_why(model):
    with pytest.raises(MinibertError, match=r"Input 2 has a sentence of 95 tokens.* 1 to 94"):
        minibert.evaluate(model, [PAIRS[0], ("the " * 95, "a")])
    with pytest.raises(MinibertError, match="use `finetune` first"):
        minibert.evaluate(model, "sst2")
    with pytest.raises(MinibertError, match="before fine-tuning"):
        minibert.evaluate(tuned("classify", model).model, "blimp")
    with pytest.raises(MinibertError, match="no likelihood"):
        minibert.evaluate(small_relative("word2vec"), PAIRS)
    with pytest.raises(MinibertError, match="no masked-LM head"):
        minibert.evaluate(minibert.Model.create(model.config, model.tokenizer), PAIRS)
    with model.parameters.flat.edit() as values:
        values[:] = np.nan
    with pytest.raises(MinibertError, match="not finite"):
        minibert.evaluate(model, PAIRS)

"""Learning to retrieve, scoring a ranking, and searching."""

import copy
import json
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from scipy.special import logsumexp

import minibert
from minibert import Example, MinibertError, Settings
from minibert.data.collections import Collection, read_beir
from minibert.gradcheck.model_cases import CONFIG, TOKENIZER, small_model
from minibert.workflows import index as indexes
from minibert.workflows.retrieval import ranking_scores
from tests.helpers import assert_close, small_relative, tuned

PAIRS = [
    Example("a b", "c d e", choices=["h", "g g"]),
    Example("f", "g"),
    Example("ab", "g", choices=["c d e"]),
    Example("f", "b b"),
    Example("d d", "e a"),
]
PASSAGES = [
    "The ferry left.",
    "Snow fell,\nat dawn.",
    "The soup was hot 🙂",
    "Snow fell,\nat dawn.",
    "A dog.",
]


def test_the_loss_counts_every_other_passage_as_wrong_unless_it_is_right():
    start, settings = small_model({}), Settings(steps=1, dropout=0)
    (entry,) = minibert.finetune("retrieve", PAIRS, model=start, settings=settings).history
    every = ["c d e", "h", "g g", "g", "g", "c d e", "b b", "e a"]
    wrong = [[1, 2, 3, 4, 6, 7], [0, 1, 2, 5, 7], [0, 1, 2, 5, 6, 7], [0, 1, 2, 5, 7], range(7)]
    losses = []
    for example, others in zip(PAIRS, wrong):
        texts = [example.text, example.pair, *(every[i] for i in others)]
        query, *passages = minibert.embed(start, texts, normalize=True)
        losses.append(logsumexp(logits := 20 * np.array(passages) @ query) - logits[0])
    assert_close(entry["loss"], np.mean(losses), 1e-5)


@pytest.mark.parametrize("lora", [None, 2])
def test_a_step_in_parts_is_the_same_step_with_dropout_on(lora):
    start, runs = small_model({}), []
    start = start.create(start.config, start.tokenizer, start_from=start.parameters, dtype=float)
    for parts in 1, 2, 5:
        settings = Settings(steps=4, lr=1e-2, accumulate=parts)
        model, _, history = minibert.finetune(
            "retrieve", PAIRS, model=start, lora=lora, settings=settings
        )
        runs.append(np.append(model.parameters.flat.value, [entry["loss"] for entry in history]))
    assert model.config.dropout > 0 and abs(runs[0][:-4] - start.parameters.flat.value).max() > 1e-4
    assert_close(runs[1:], [runs[0]] * 2, 1e-9)


def test_it_learns_and_the_saved_model_searches(tmp_path):
    pairs = [(a, f"{b} {b}") for a, b in zip("abcd", "hgfe")]
    start = minibert.Model.create(replace(CONFIG, hidden_size=16), TOKENIZER)
    settings = Settings(steps=60, lr=1e-2, dropout=0)
    options = {"dev": pairs, "model": start, "settings": settings, "output": tmp_path}
    metrics = minibert.finetune("retrieve", pairs, **options).metrics
    assert metrics["ndcg_at_10"] == metrics["mrr"] == 1 > metrics["bm25_ndcg_at_10"]
    assert minibert.evaluate(tmp_path, pairs) == metrics
    (hit,) = minibert.search(tmp_path, "c", [passage for _, passage in pairs], top_k=1)
    assert (hit["text"], hit["row"]) == ("f f", 2)
    assert_close(minibert.predict(tmp_path, [("c", "f f")])[0]["score"], hit["score"], 1e-5)
    with pytest.raises(MinibertError, match="no passage"):
        minibert.predict(tmp_path, "c")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (
            "a.csv",
            "query,passage,negative1,negative2\nwho left,the ferry,a dog,\nwhat fell,snow,,\n",
        ),
        ("b.tsv", "anchor\tpositive\tnegative\nwho left\tthe ferry\ta dog\nwhat fell\tsnow\t\n"),
        (
            "c.jsonl",
            '{"question": "who left", "answer": "the ferry", "negatives": ["a dog"]}\n'
            '{"question": "what fell", "answer": "snow", "negatives": []}\n',
        ),
    ],
)
def test_pairs_and_negatives_in_tables(name, content, tmp_path):
    (tmp_path / name).write_bytes(content.encode())
    wanted = [
        Example("who left", "the ferry", choices=["a dog"]),
        Example("what fell", "snow", choices=[]),
    ]
    assert list(minibert.read_data("retrieve", tmp_path / name)) == wanted


def test_the_scores_of_a_ranking_by_hand():
    passages = {str(number): "" for number in range(150)}
    queries = [("", {"1": 1, "3": 3, "120": 1, "lost": 1}), ("", {"19": 1})]
    scores = ranking_scores([-np.arange(150), np.zeros(150)], Collection(passages, queries))
    ndcg = (1 / np.log2(3) + 3 / np.log2(5)) / (3 + (1 / np.log2([3, 4, 5])).sum())
    assert_close([*scores.values()], [ndcg / 2, (2 / 4 + 1) / 2, (1 / 2 + 1 / 20) / 2], 1e-12)


@pytest.fixture
def beir(tmp_path):
    def lines(records):
        return "".join(json.dumps(record) + "\n" for record in records).encode()

    texts = [("The ferry", "left at dawn."), ("", "Snow fell."), ("", ""), (None, "Hot soup.")]
    corpus = ({"_id": f"d{i}", "title": a, "text": b} for i, (a, b) in enumerate(texts))
    (tmp_path / "corpus.jsonl").write_bytes(lines(corpus))
    queries = enumerate(["The ferry left at dawn.", "Hot soup.", "Never judged."])
    (tmp_path / "queries.jsonl").write_bytes(lines({"_id": i, "text": x} for i, x in queries))
    (tmp_path / "qrels").mkdir()
    judged = b"query-id\tcorpus-id\tscore\r\n0\td0\t2\r\n0\td1\t0\r\n1\td3\t1\r\n1\td2\t1\r\n"
    (tmp_path / "qrels/test.tsv").write_bytes(judged)
    return tmp_path


def test_any_model_is_scored_on_a_folder_in_beirs_layout(beir, model):
    scores = minibert.evaluate(model, beir)
    assert (scores["queries"], scores["passages"]) == (2, 3)
    for prefix in "", "bm25_":  # each query is its own answer, and an empty passage is never found
        assert (scores[f"{prefix}mrr"], scores[f"{prefix}recall_at_100"]) == (1, 0.75)
        assert_close(scores[f"{prefix}ndcg_at_10"], (1 + 1 / (1 + 1 / np.log2(3))) / 2, 1e-12)
    with pytest.raises(MinibertError, match=r"no qrels/dev\.tsv.*'test'"):
        minibert.evaluate(model, beir, split="dev")
    with pytest.raises(MinibertError, match="a collection, for `evaluate`"):
        minibert.finetune("retrieve", beir, model=model)


@pytest.mark.parametrize(
    "judged",
    [
        "query-id\tcorpus-id\tscore\tjudge\n0\td0\t2\t7\n",
        "\tScore\tCorpus_ID\tQuery_ID\n5\t2.0E+00\td0\t0\n",
        "0 Q0 d0 2\n",
    ],
)
def test_judgements_are_found_by_their_header_or_in_trecs_order(judged, beir):
    (beir / "qrels/test.tsv").write_text(judged, encoding="utf-8")
    assert read_beir(beir, None, {}).queries == [("The ferry left at dawn.", {"d0": 2})]


@pytest.mark.parametrize(
    ("name", "line", "message"),
    [
        ("qrels/test.tsv", "7\td0\t1", "line 6 is for the query '7'"),
        ("qrels/test.tsv", "0\td0", "line 6 must have a query-id"),
        ("corpus.jsonl", '{"_id": "d1", "text": "x"}', "line 5 repeats the _id"),
        ("corpus.jsonl", '{"id": "d9"}', 'line 5 must have an "_id"'),
        ("queries.jsonl", "{", "line 4 is not valid JSON"),
    ],
)
def test_a_broken_collection_is_refused(name, line, message, beir, model):
    (beir / name).write_bytes((beir / name).read_bytes() + line.encode())
    with pytest.raises(MinibertError, match=message):
        minibert.evaluate(model, beir)


@pytest.fixture
def file(tmp_path):
    rows = "".join(f'{number},"{text}"\n' for number, text in enumerate(PASSAGES))
    (tmp_path / "notes.csv").write_bytes(f"id,passage\n{rows}".encode())
    return tmp_path / "notes.csv"


def test_search_is_exact_whatever_the_size_of_a_block(model, file, monkeypatch):
    monkeypatch.setattr(indexes, "_BLOCK", 2 * model.config.hidden_size)
    query, *vectors = minibert.embed(model, ["Snow.", *PASSAGES], normalize=True)
    cosines = np.array(vectors) @ query
    for top_k in 1, 3, 9:
        hits = minibert.search(model, "Snow.", file, top_k=top_k)
        assert hits == minibert.search(model, "Snow.", PASSAGES, top_k=top_k)
        assert_close([hit["score"] for hit in hits], np.sort(cosines)[::-1][:top_k], 1e-5)
        assert all(PASSAGES[hit["row"]] == hit["text"] for hit in hits)
    assert sorted(hit["row"] for hit in hits) == [*range(5)]


def test_an_index_is_used_again_and_refused_once_anything_has_changed(
    model, file, tmp_path, monkeypatch
):
    def search(model=model, **options):
        return minibert.search(model, "Snow.", file, index=tmp_path / "index", **options)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(indexes, "embed", mock.Mock(side_effect=KeyboardInterrupt))
        search()
    hits = search()
    monkeypatch.setattr(indexes, "embed", None)
    assert search() == hits
    assert_close(
        np.load(tmp_path / "index/vectors.npy"),
        minibert.embed(model, PASSAGES, normalize=True),
        1e-6,
    )

    other = copy.deepcopy(model)
    with other.parameters["encoder.layer.0.output.dense.bias"].edit() as bias:
        bias[1] += 1e-3
    for options, message in [
        ({"model": other}, "model has changed"),
        ({"max_length": 5}, "--max-length has changed"),
        ({"columns": {"text": "id"}}, "file has changed"),
    ]:
        with pytest.raises(MinibertError, match=message):
            search(**options)
    (tmp_path / "index/texts.txt").write_bytes(b"cut")
    with pytest.raises(MinibertError, match="missing or cut off"):
        search()
    file.write_bytes(file.read_bytes().replace(b"dog", b"cat"))
    with pytest.raises(MinibertError, match="file has changed"):
        search()
    (tmp_path / "index/index.json").write_bytes(b'{"minibert_index": 2}')
    with pytest.raises(MinibertError, match="newer minibert"):
        search()


def test_a_cross_encoder_reorders_more_than_are_shown(model):
    judge = tuned("regress", small_relative("bert")).model
    scores = [guess["score"] for guess in minibert.predict(judge, [("Snow.", x) for x in PASSAGES])]
    hits = minibert.search(model, "Snow.", PASSAGES, top_k=2, rerank=judge)
    assert_close([hit["score"] for hit in hits], sorted(scores)[:-3:-1], 1e-5)
    assert_close([scores[hit["row"]] for hit in hits], sorted(scores)[:-3:-1], 1e-5)


def test_what_makes_no_sense_is_refused(model, file):
    for query, passages, options, message in [
        (" ", file, {}, "query is empty"),
        ("a", [], {}, "no passage"),
        ("a", file, {"top_k": 0}, "--top-k"),
        ("a", file, {"rerank": model}, "one score"),
        ("a", file, {"index": file.parent}, "holds other files"),
        ("a", file, {"index": file}, "is a file"),
        ("a", "nowhere.csv", {"index": file.parent / "new"}, "does not exist"),
    ]:
        with pytest.raises(MinibertError, match=message):
            minibert.search(model, query, passages, **options)
    with pytest.raises(MinibertError, match="two or more"):
        minibert.finetune("retrieve", [("a", "b"), ("c", "b")], model=model)

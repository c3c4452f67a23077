"""Search against sentence-transformers, explanations against Captum, and the page on exporting."""

import re

import numpy as np
import pytest

import minibert
from minibert.workflows.retrieval import collection_in, retrieval_scores
from tests.helpers import ROOT, assert_close, small_relative

pytestmark = pytest.mark.peers
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


def test_rankings_and_their_scores_on_a_part_of_cranfield(torch):
    from sentence_transformers import CrossEncoder, SentenceTransformer, util
    from sentence_transformers.sentence_transformer.evaluation import InformationRetrievalEvaluator

    ours, theirs = minibert.load(MINILM), SentenceTransformer(MINILM, device="cpu")
    whole = collection_in("cranfield", ours, None, {})
    assert (len(whole.passages), len(whole.queries)) == (1398, 225)
    kept = {key for _, grades in whole.queries[:12] for key in grades} | {*map(str, range(1, 60))}
    part = whole._replace(
        passages={k: x for k, x in whole.passages.items() if k in kept}, queries=whole.queries[:12]
    )
    queries, relevant = (dict(enumerate(x)) for x in zip(*part.queries))
    cutoffs = {"ndcg_at_k": [10], "precision_recall_at_k": [100], "mrr_at_k": [len(part.passages)]}
    wanted = InformationRetrievalEvaluator(queries, part.passages, relevant, **cutoffs)(theirs)
    texts, judge = [*part.passages.values()][:25], "cross-encoder/ms-marco-MiniLM-L6-v2"
    with minibert.use("cpu"):
        scores = retrieval_scores(ours, part)
        hits = minibert.search(ours, queries[0], texts)
        reranked = minibert.search(ours, queries[0], texts, rerank=judge)
    names = "ndcg@10", "recall@100", f"mrr@{len(part.passages)}"
    assert_close([*scores.values()][:3], [wanted[f"cosine_{name}"] for name in names], 1e-6)
    assert scores["bm25_ndcg_at_10"] > 0.4

    (nearest,) = util.semantic_search(theirs.encode(queries[0]), theirs.encode(texts))
    by_pairs = CrossEncoder(judge, device="cpu").rank(queries[0], texts, top_k=10)
    for found, others in (hits, nearest), (reranked, by_pairs):
        assert [hit["row"] for hit in found] == [other["corpus_id"] for other in others]
        assert_close([hit["score"] for hit in found], [other["score"] for other in others], 1e-3)


@pytest.mark.parametrize("architecture", ["bert", "modernbert", "mpnet"])
def test_a_retriever_opens_in_sentence_transformers_with_the_same_loss(
    architecture, tmp_path, torch
):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.losses import MultipleNegativesRankingLoss

    settings = minibert.Settings(steps=2, max_length=9)
    options = {"model": small_relative(architecture), "settings": settings, "output": tmp_path}
    ours = minibert.finetune("retrieve", "sample", **options).model
    theirs = SentenceTransformer(str(tmp_path), device="cpu").eval()
    columns = [
        ["Who left?", "What fell?"],
        ["The ferry left at dawn, with the mail.", "Snow."],
        ["Soup.", "A dog."],
    ]
    assert_close(minibert.embed(tmp_path, columns[1]), theirs.encode(columns[1]), 1e-5)
    task = minibert.Task.of(ours)
    examples = [minibert.Example(a, b, choices=[c]) for a, b, c in zip(*columns)]
    loss, _ = task.training_loss(ours, [task.prepare(e, ours.tokenizer, 9)[0] for e in examples])
    wanted = MultipleNegativesRankingLoss(theirs)([theirs.preprocess(x) for x in columns], None)
    assert_close(loss, wanted.item(), 1e-4)


def test_integrated_gradients_are_captums(transformers, torch):
    from captum.attr import LayerIntegratedGradients

    ours, text = minibert.load(SENTIMENT), "a dull film, saved by its music."
    theirs = transformers.AutoModelForSequenceClassification.from_pretrained(SENTIMENT).eval()
    ids = torch.tensor([ours.tokenizer.encode(text).ids])
    blank = torch.where((ids == 101) | (ids == 102), ids, 0)
    captum = LayerIntegratedGradients(lambda x: theirs(x).logits, theirs.distilbert.embeddings)
    with minibert.use("cpu"):
        found = minibert.explain(ours, text, steps=40)
        assert minibert.explain(ours, text)["error"] < 0.01
    wanted = captum.attribute(ids, blank, ours.purpose.labels.index(found["label"]), n_steps=40)
    assert np.abs(found["scores"]).max() > 0.3
    assert_close(found["scores"], wanted.sum(-1)[0].detach().numpy(), 1e-3)


def test_the_page_on_exporting_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page, names = (ROOT / "docs/exporting.md").read_text(encoding="utf-8"), {}
    blocks = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert len(blocks) == 6 and all("assert" in code for code in blocks[1:])
    for code in blocks:
        exec(code, names)

import functools
import json
import unicodedata

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import minibert
from minibert.checkpoints.hub import find_model
from minibert.data.cache import cache_folder
from minibert.data.datasets import catalogue, find_data
from minibert.data.documents import sentences
from minibert.data.text_files import TextFile
from minibert.workflows import grammar
from minibert.workflows.corpora import corpus_files
from minibert.workflows.tasks.classify import Classify
from minibert.workflows.tasks.tag import Tag
from tests.helpers import assert_close

pytestmark = pytest.mark.peers
VOCABULARIES = ["base", "google-bert/bert-base-cased", "chinese"]


@functools.cache
def tokenizers_of(name):
    import tokenizers

    path = find_model(name, weights=False) / "tokenizer.json"
    return minibert.load_tokenizer(name), tokenizers.Tokenizer.from_file(str(path))


def assert_same_encoding(ours, theirs):
    assert (ours.ids, ours.segments, ours.offsets) == (theirs.ids, theirs.type_ids, theirs.offsets)


@pytest.mark.parametrize("name", VOCABULARIES)
def test_ids_and_offsets_on_real_text(name):
    ours, theirs = tokenizers_of(name)
    theirs.no_truncation()
    texts = {
        text
        for data in ("sst2", "mrpc", "squad1", "squad2", "chnsenticorp")
        for split in ("train", "dev")
        for example in minibert.read_data(catalogue()[data]["task"], data, split)
        for text in (example.text, example.pair or "")
    }
    for text, wanted in zip(texts, theirs.encode_batch(list(texts))):
        assert_same_encoding(ours.encode(text), wanted)


def is_settled(char):
    """Leaves out what Unicode has added or reclassed since 3.2, where versions disagree."""
    return unicodedata.category(char) == unicodedata.ucd_3_2_0.category(char) not in ("Cs", "Cn")


TRICKY = st.sampled_from(
    [*"aZΣİßé\u0301한中≠ \t\n\x85\u2028\u200d\ufffd#.", "[MASK]", "[SEP]", "x" * 50]
)
TEXTS = st.lists(TRICKY | st.characters(max_codepoint=0xFFFF).filter(is_settled), max_size=25).map(
    "".join
)


@settings(max_examples=600)
@given(st.sampled_from(VOCABULARIES), TEXTS, st.none() | TEXTS.filter(bool), st.integers(5, 60))
def test_generated_unicode_pairs_and_truncation(name, text, pair, max_length):
    ours, theirs = tokenizers_of(name)
    theirs.enable_truncation(max_length)
    assert_same_encoding(ours.encode(text, pair, max_length), theirs.encode(text, pair))


@pytest.mark.parametrize("name", ["wikipedia", "books"])
def test_a_corpus_has_a_document_for_each_article_or_chapter(name):
    for file, entry in zip(corpus_files(name), catalogue()[name]["files"].values(), strict=True):
        documents, texts = zip(*sentences([file]))
        assert len(set(documents)) == entry["rows"]
        assert not [x for x in texts if "</doc>" in x or "Project Gutenberg-tm" in x]


def test_token_counts_alone_score_063_on_blimp():
    pairs = grammar.minimal_pairs("blimp", {})
    assert len(pairs) == 12_000 and len({pair.label for pair in pairs}) == 12
    assert round(grammar._preferences(grammar._by_token_counts(pairs)).mean(), 2) == 0.63


@pytest.mark.parametrize("name", [name for name, x in catalogue().items() if "format" not in x])
def test_every_published_file_has_its_row_count(name):
    entry = catalogue()[name]
    minibert.download(name)
    for file in entry["files"].values():
        path = cache_folder() / file["file"]  # as a user's file, with no columns given
        is_lines = name in ("wikitext2", "multi30k")  # the second has a file for each language
        rows = TextFile(path) if is_lines else minibert.read_data(entry["task"], path)
        assert sum(1 for _ in rows) == file["rows"]


def test_our_own_splits_share_no_document():
    def titles(split):
        return {
            e.row["title"] for n in ("squad1", "squad2") for e in minibert.read_data("qa", n, split)
        }

    assert titles("train") and titles("dev") and titles("train").isdisjoint(titles("dev"))
    for name, opens in ("ud_ewt", "# newdoc"), ("uner_ewt", "# newdoc"), ("wikitext2", " = "):
        files = (
            find_data(name, catalogue()[name]["task"], split).path for split in ("train", "dev")
        )
        train, dev = (
            {x for _, x in TextFile(file) if x.startswith(opens) and " = =" not in x}
            for file in files
        )
        assert train and dev and train.isdisjoint(dev)


@pytest.mark.parametrize("labels", ["ab", "abcd"])
def test_class_metrics_are_scikit_learns(labels):
    from sklearn import metrics

    true, other = np.random.default_rng(0).choice(list(labels), (2, 200)).tolist()
    predicted = true[:80] + other[80:]
    examples = [minibert.Example(label=label) for label in true]
    scores = Classify(labels).score(examples, [{"label": label} for label in predicted])
    average = {"pos_label": "b"} if len(labels) == 2 else {"average": "macro"}
    assert scores["accuracy"] == pytest.approx(metrics.accuracy_score(true, predicted))
    assert scores["f1"] == pytest.approx(metrics.f1_score(true, predicted, **average))
    assert scores["matthews"] == pytest.approx(metrics.matthews_corrcoef(true, predicted))


def test_entity_metrics_are_seqevals():
    from seqeval import metrics

    tags = ["O", "B-a", "I-a", "B-b-c", "I-b-c"]
    true, predicted = np.random.default_rng(0).choice(tags, (2, 100, 8)).tolist()
    task = Tag(tags)
    examples = task.check([minibert.Example(words="w" * 8, label=row) for row in true])
    scores = task.score(examples, [{"tags": row} for row in predicted])
    for name in "precision", "recall", "f1":
        assert scores[name] == pytest.approx(getattr(metrics, f"{name}_score")(true, predicted))


@pytest.mark.parametrize(
    ("scheme", "places"),
    [("IOB1", "IB"), ("IOE2", "IE"), ("IOBES", "BIES"), ("BILOU", "BILU"), ("BMES", "BMES")],
)
@pytest.mark.parametrize("form", ["{place}-{kind}", "{kind}-{place}", "{place}"])
def test_entity_f1_is_seqevals_in_every_scheme(scheme, places, form):
    """On random tags, most of them ill-formed. seqeval is given them in the letters it knows."""
    from seqeval import metrics

    tags = ["O", *sorted({form.format(place=p, kind=k) for p in places for k in ("xx", "yy")})]
    true, other = np.random.default_rng(0).choice(tags, (2, 200, 8)).tolist()
    predicted, task = true[:60] + other[60:], Tag(tags)
    examples = task.check([minibert.Example(words="w" * 8, label=row) for row in true])
    scores = task.score(examples, [{"tags": row} for row in predicted])
    letters = str.maketrans("LUM", "ESI")
    theirs = [[[t.translate(letters) for t in row] for row in side] for side in (true, predicted)]
    for name in "precision", "recall", "f1":
        wanted = getattr(metrics, f"{name}_score")(*theirs, suffix=form.startswith("{kind}"))
        assert 0.3 < scores[name] == pytest.approx(wanted)


def test_multi_label_scores_are_scikit_learns():
    from sklearn import metrics

    names = np.array([*"abcde"])
    true, wrong = np.random.default_rng(0).random((2, 300, 5)) < [0.5, 0.3, 0.2, 0.1, 0.02]
    predicted, task = true ^ wrong, Classify(names.tolist(), {"multi_label": True})
    examples = task.check([minibert.Example(label=names[row].tolist()) for row in true])
    scores = task.score(examples, [{"labels": names[row].tolist()} for row in predicted])
    assert scores["accuracy"] == pytest.approx(metrics.accuracy_score(true, predicted))
    assert scores["f1"] == pytest.approx(metrics.f1_score(true, predicted, average="macro"))
    for name in "precision", "recall", "f1":
        theirs = functools.partial(getattr(metrics, f"{name}_score"), true, predicted)
        assert scores[f"micro_{name}"] == pytest.approx(theirs(average="micro"))
        assert [x[name] for x in scores["per_class"].values()] == pytest.approx(
            theirs(average=None)
        )


def test_the_multi_label_loss_is_torchs(torch):
    rng = np.random.default_rng(0)
    logits, targets = 9 * rng.standard_normal((6, 5)), rng.integers(2, size=(6, 5))
    x = torch.tensor(logits, requires_grad=True)
    theirs = torch.nn.functional.binary_cross_entropy_with_logits(x, torch.tensor(targets).double())
    theirs.backward()
    loss, backward = minibert.ops.sigmoid_cross_entropy(logits, targets)
    assert_close([loss, *backward(1.0).ravel()], [theirs.item(), *x.grad.ravel()], 1e-12)


def test_goemotions_has_its_emotions_by_name():
    examples = list(minibert.read_data("classify", "goemotions", "dev"))
    task = Classify.for_examples(examples)
    assert task.multi_label and len(task.labels) == 28
    assert examples[1].label == ["approval", "neutral"]


def test_parquet(tmp_path, monkeypatch):
    import pyarrow
    import pyarrow.parquet

    def read(task, names=None, **columns):
        table = pyarrow.table(columns, metadata=names and {"huggingface": json.dumps(names)})
        pyarrow.parquet.write_table(table, tmp_path / "a.parquet")
        return [(e.text, e.label) for e in minibert.read_data(task, tmp_path / "a.parquet")]

    assert read("classify", Text=["é", "b"], Label=[[1, 2], []]) == [("é", [1, 2]), ("b", [])]
    assert read("regress", text=["a", "b"], score=[0.5, 2]) == [("a", 0.5), ("b", 2)]
    answers = [{"text": ["b"], "answer_start": [2]}]
    assert read("qa", question=["?"], context=["a b"], answers=answers) == [("?", [("b", 2)])]
    names = {"info": {"features": {"ner_tags": {"feature": {"names": ["O", "B-x"]}}}}}
    assert read("tag", names, tokens=[["a", "b"]], ner_tags=[[1, 0]]) == [("a b", ["B-x", "O"])]
    with pytest.raises(minibert.MinibertError, match="row 2 has no label"):
        read("classify", text=["a", "b"], label=[1, None])
    monkeypatch.setattr("minibert.data.unpacking.LARGEST_UNPACKED", 100_000)
    with pytest.raises(minibert.MinibertError, match="unpacks to over"):
        read("classify", text=["a" * 1000] * 200, label=[1] * 200)
    (tmp_path / "a.parquet").write_bytes(b"PAR1 and no more")
    with pytest.raises(minibert.MinibertError, match="not a whole Parquet"):
        list(minibert.read_data("classify", tmp_path / "a.parquet"))

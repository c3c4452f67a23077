import functools
import unicodedata

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import minibert
from minibert.checkpoints.hub import find_model
from minibert.data.cache import cache_folder
from minibert.data.datasets import catalogue, find_data
from minibert.data.text_files import TextFile
from minibert.workflows.tasks.classify import Classify
from minibert.workflows.tasks.tag import Tag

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


@pytest.mark.parametrize("name", catalogue())
def test_every_published_file_has_its_row_count(name):
    entry = catalogue()[name]
    minibert.download(name)
    for file in entry["files"].values():
        path = cache_folder() / file["file"]  # as a user's file, with no columns given
        rows = TextFile(path) if name == "wikitext2" else minibert.read_data(entry["task"], path)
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

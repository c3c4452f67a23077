"""Downloads, against a server of our own on loopback."""

import functools
import hashlib
import itertools
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

import minibert
from minibert import MinibertError
from minibert.data import datasets
from minibert.data.documents import sentences
from minibert.workflows.corpora import corpus_files

CONTENT = b"text\tlabel\nfine\t1\n"


@pytest.fixture
def served(tmp_path, monkeypatch):
    """Serves a data set called toy, whose first address is dead. Yields the requests so far."""
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    (tmp_path / "toy.tsv").write_bytes(CONTENT)
    server = HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=tmp_path))
    urls = [f"http://127.0.0.1:{server.server_port}/{name}" for name in ("gone", "toy.tsv")]
    file = {"file": "toy/train.tsv", "sha256": hashlib.sha256(CONTENT).hexdigest(), "urls": urls}
    entry = {"task": "classify", "licence": "MIT", "credit": "a test", "files": {"train": file}}
    monkeypatch.setattr(datasets, "catalogue", lambda: {"toy": entry})
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("MINIBERT_OFFLINE")
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield requests
    server.shutdown()
    server.server_close()


def test_a_set_is_fetched_once_with_its_credit(served, capsys):
    for _ in range(2):
        assert [e.text for e in minibert.read_data("classify", "toy")] == ["fine"]
    assert served == ["/gone", "/toy.tsv"]
    assert "Credit: a test. Licence: MIT." in capsys.readouterr().err


def test_a_wrong_hash_is_refused_and_says_what_to_put_where(served, tmp_path):
    (tmp_path / "toy.tsv").write_bytes(b"something else")
    with pytest.raises(MinibertError, match=r"wrong hash.*save http.* as .*train\.tsv"):
        minibert.read_data("classify", "toy")
    assert not list((tmp_path / "cache/toy").iterdir())


def test_a_downloaded_folder_works_offline(served, tmp_path, monkeypatch):
    minibert.download("toy", output=tmp_path / "stick")
    served.clear()
    monkeypatch.setenv("MINIBERT_OFFLINE", "1")
    with pytest.raises(MinibertError, match="MINIBERT_OFFLINE"):
        minibert.read_data("classify", "toy")
    monkeypatch.setenv("MINIBERT_DATA", str(tmp_path / "stick"))
    assert len(list(minibert.read_data("classify", "toy"))) == 1
    assert not served


@pytest.mark.parametrize(
    ("task", "name", "split", "said"),
    [
        ("tag", "sst2", "dev", "for classify"),
        ("qa", "squad1", "test", "no split"),
        ("qa", "sqad", "dev", "squad1"),
    ],
)
def test_wrong_names(task, name, split, said):
    with pytest.raises(MinibertError, match=said):
        minibert.read_data(task, name, split)


def test_a_set_may_list_its_labels_by_number(served, tmp_path):
    content, entry = b"text\tlabel\nfine\t0,2\n", datasets.catalogue()["toy"]
    (tmp_path / "toy.tsv").write_bytes(content)
    entry["files"]["train"]["sha256"] = hashlib.sha256(content).hexdigest()
    entry["labels"] = ["joy", "fear", "pride"]
    (example,) = minibert.read_data("classify", "toy", encoding="utf-16")  # not for a named set
    assert example.label == ["joy", "pride"]


@pytest.mark.parametrize(
    ("file", "content", "text"),
    [
        ("toy", b"text,label\nmine,1\n", "mine"),
        ("toy/good/1.txt", b"mine", "mine"),
        ("toy/metrics.jsonl", b"", "fine"),  # --train toy --output toy
        ("toy/train.tsv", CONTENT, "fine"),  # the folder that `download` wrote
    ],
)
def test_a_users_own_data_comes_before_a_set(served, tmp_path, monkeypatch, file, content, text):
    monkeypatch.chdir(tmp_path)
    (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / file).write_bytes(content)
    assert [example.text for example in minibert.read_data("classify", "toy")] == [text]


ARTICLES = """<doc id="1" title="Mill">
Mill

A mill grinds formula_3 grain.

It has a <b>wheel</b>.
</doc>
<doc id="2" title="Ferry">
Ferry

A ferry crosses.
</doc>
"""
BOOK = """The licence.

CHAPTER I CHAPTER II
CHAPTER III

BOOK I.

CHAPTER I.

The mill _turned_
all day.

It stopped.

CHAPTER II.

The ferry left.

End of the Project Gutenberg EBook

The licence again.
"""


def documents_in(*corpus):
    groups = itertools.groupby(sentences(corpus_files(corpus)), lambda entry: entry[0])
    return [" ".join(" ".join(text for _, text in group).split()) for _, group in groups]


@pytest.fixture
def published(tmp_path, monkeypatch):
    entries = {}
    for name, text in ("wikipedia", ARTICLES), ("books", BOOK):
        (path := tmp_path / "cache" / name / "part.txt").parent.mkdir(parents=True)
        path.write_bytes(text.encode())
        file = {"file": f"{name}/part.txt", "sha256": hashlib.sha256(text.encode()).hexdigest()}
        entries[name] = datasets.catalogue()[name] | {"files": {"part": file}}
    monkeypatch.setattr(datasets, "catalogue", lambda: entries)
    monkeypatch.chdir(tmp_path)


def test_a_document_is_an_article_or_a_chapter_and_nothing_else_is_text(published):
    assert documents_in("wikipedia", "books") == [
        "A mill grinds grain. It has a wheel.",
        "A ferry crosses.",
        "The mill turned all day. It stopped.",
        "The ferry left.",
    ]


@pytest.mark.parametrize(
    ("files", "is_theirs"),
    [
        ("mine.txt", True),
        ("mine.md out/metrics.jsonl out/checkpoint/model.safetensors", True),
        ("mine.txt metrics.jsonl model.safetensors", True),
        ("mine.txt part.txt", True),
        ("metrics.jsonl vocab.txt loss.png", False),  # --output books
        ("part.txt", False),  # what `download --output .` leaves
        ("", False),
    ],
)
def test_a_users_own_folder_wins_over_the_name(published, tmp_path, files, is_theirs):
    (tmp_path / "books").mkdir()
    for name in files.split():
        (tmp_path / "books" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "books" / name).write_bytes(b"My own words.")
    assert ("My own words." in documents_in("books")) == is_theirs

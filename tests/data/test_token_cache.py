import pytest

import minibert
from minibert import Settings
from minibert.data import token_cache
from minibert.data.corpus import tokenized
from minibert.data.token_cache import CachedText
from tests.helpers import assert_close, sample_tokenizer

TEXT = [(0, "The ferry left."), (0, "\x00"), (3, "The mill turned, and Ünal slept.")]


@pytest.fixture(autouse=True)
def cache(monkeypatch, tmp_path):
    monkeypatch.setattr(token_cache, "SMALLEST", 10)
    monkeypatch.setattr(token_cache, "FOLDER", tmp_path / "kept")
    return tmp_path / "kept"


def ids(text, tokenizer):
    return [(n, list(x)) for n, x in CachedText(lambda: iter(text)).tokens(tokenizer)]


def test_the_next_run_neither_learns_nor_tokenizes_and_is_the_same_run(monkeypatch):
    def pretrain(**settings):
        size = minibert.Config(hidden_size=8, layers=1, heads=1, feed_forward_size=8)
        options = {"size": size, "vocab_size": 300, "settings": Settings(steps=2, **settings)}
        return minibert.pretrain("sample", **options).model.parameters.flat.value

    with monkeypatch.context() as patch:
        patch.setattr(token_cache, "SMALLEST", 10**9)
        uncached = pretrain(max_length=16)
    pretrain(max_length=32)
    for name in "tokenized", "learn_vocabulary":
        monkeypatch.delattr(token_cache, name)
    assert_close(pretrain(max_length=16), uncached, 0)


def test_another_text_or_tokenizer_never_meets_a_stale_entry():
    class Backwards(minibert.Tokenizer):
        def pieces(self, text):
            return super().pieces(text)[::-1]

    pieces = sample_tokenizer().vocabulary
    cased = minibert.Tokenizer(pieces, lowercase=False)
    for tokenizer in sample_tokenizer(), cased, minibert.Tokenizer(pieces[::-1]), Backwards(pieces):
        for text in TEXT, [(0, "The ferry sank."), *TEXT[1:]], [(0, x) for _, x in TEXT]:
            assert ids(text, tokenizer) == list(tokenized(text, tokenizer))
    assert [len(CachedText(lambda: iter(TEXT)).vocabulary(n)) for n in (30, 33)] == [30, 33]


def test_a_damaged_entry_is_made_again(cache):
    wanted = ids(TEXT, sample_tokenizer())
    (entry,) = cache.iterdir()
    entry.write_bytes(entry.read_bytes()[:-4])
    assert ids(TEXT, sample_tokenizer()) == wanted


def test_a_folder_that_cannot_be_written_is_only_a_warning(cache, capsys):
    cache.write_bytes(b"a file in the way")
    assert ids(TEXT, sample_tokenizer()) == list(tokenized(TEXT, sample_tokenizer()))
    assert "Cannot keep the corpus" in capsys.readouterr().err


def test_only_our_own_old_entries_are_cleared_away(cache, monkeypatch):
    monkeypatch.setattr(token_cache, "MOST_ENTRIES", 2)
    cache.mkdir()
    (cache / "notes.txt").touch()
    for number in range(4):
        ids([(0, f"The ferry left at {number}.")], sample_tokenizer())
    assert sorted(x.name[:6] for x in cache.iterdir()) == ["notes.", "tokens", "tokens"]

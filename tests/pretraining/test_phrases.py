"""ERNIE's masking, and where `--spans` finds its names."""

import numpy as np
import pytest

import minibert
from minibert import Example, MinibertError, Settings
from minibert.architectures.masked_lm import MaskedLM
from minibert.text.tokenizer import SPECIAL_TOKENS

TOKENIZER = minibert.Tokenizer([*SPECIAL_TOKENS, *"abcdefgh哈尔滨是省会", "##a"])
SIZE = minibert.Config(hidden_size=16, layers=1, heads=1, feed_forward_size=16, positions=24)


@pytest.fixture
def hidden_by(tmp_path, monkeypatch):
    """Pretrains with some spans, and gives the runs of tokens that were ever hidden alone."""

    def run(text, spans, **options):
        (tmp_path / "text").write_bytes(f"{text}\n\n".encode() * 40)
        found, loss = set(), MaskedLM.loss

        def noting(model, items, whole, keys):
            found.update(TOKENIZER.decode(item.target.originals) for item in items)
            return loss(model, items, whole, keys)

        monkeypatch.setattr(MaskedLM, "loss", staticmethod(noting))
        options = {"settings": Settings(steps=4), "next_sentence": False, **options}
        options |= {"size": SIZE, "vocab": TOKENIZER, "mask_rate": 0.01}
        minibert.pretrain(tmp_path / "text", spans=spans, **options)
        return found

    return run


def test_the_longest_phrase_goes_whole_and_never_ends_inside_a_word(hidden_by):
    found = hidden_by("a b c d e fa g h", ["A B", "a b c", "c d", "e f", "g  h", "x y"])
    assert found == {"a b c", "d", "e", "fa", "g h"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gb18030"])
def test_chinese_words_from_a_file(hidden_by, encoding, tmp_path, capsys):
    (tmp_path / "names.txt").write_bytes(" 哈尔滨 \r\n\r\n省会\r\n".encode(encoding))
    if encoding == "gb18030":  # too short to detect, and --encoding is the corpus's too
        found = hidden_by("a b", tmp_path / "names.txt", encoding=encoding)
        assert found == {"a", "b"} and "No span of several words" in capsys.readouterr().err
    else:
        assert hidden_by("哈尔滨是省会", tmp_path / "names.txt") == {"哈 尔 滨", "是", "省 会"}


def test_a_tagger_finds_the_names(hidden_by, tmp_path):
    tagged = [Example(words=list("abcde"), label=["O", "B-x", "I-x", "I-x", "O"])] * 4
    start = minibert.Model.create(SIZE, TOKENIZER)
    settings = Settings(steps=40, lr=2e-2, dropout=0)
    minibert.finetune("tag", tagged, model=start, settings=settings, output=tmp_path / "tagger")
    assert hidden_by("a b c d e", tmp_path / "tagger") == {"a", "b c d", "e"}


def test_a_run_does_not_resume_with_other_spans(hidden_by, tmp_path):
    def stop(entry, model):
        if entry["step"] == 2:
            raise KeyboardInterrupt

    options = {"output": tmp_path / "run", "settings": Settings(steps=4, save_every=1, resume=True)}
    with pytest.raises(KeyboardInterrupt):
        hidden_by("a b c", None, callback=stop, **options)
    with pytest.raises(MinibertError, match="--spans was None"):
        hidden_by("a b c", ["a b"], **options)


def test_wrong_spans_are_refused(hidden_by, model, tmp_path):
    (tmp_path / "empty.txt").write_bytes(b"\n")
    (tmp_path / "counts.txt").write_bytes(b"a b\t12\n")
    for spans, message in [
        (tmp_path / "empty.txt", "is empty"),
        (tmp_path / "counts.txt", "line 1 has columns"),
        ("nowhere.txt", "nowhere.txt does not exist"),
        (model, "must tag names"),
        (np.arange(3), "a list of texts"),
    ]:
        with pytest.raises(MinibertError, match=message):
            hidden_by("a b c", spans)
    with pytest.raises(MinibertError, match="leave out --spans"):
        minibert.pretrain("sample", architecture="gpt", spans=["a b"])

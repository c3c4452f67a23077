import pytest
from hypothesis import given
from hypothesis import strategies as st

from minibert import MinibertError, Tokenizer, learn_vocabulary
from minibert.text.sentences import split_sentences
from minibert.text.tokenizer import SPECIAL_TOKENS
from tests.helpers import sample_tokenizer

PIECES = [*SPECIAL_TOKENS, *"un ##aff ##able a ##a cafe Café , ! 中 文 σ ##σ".split()]  # noqa: SIM905
TOKENIZER = Tokenizer(PIECES)


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Unaffable, CAFÉ!", "un ##aff ##able , cafe !"),
        ("unaffablez a", "[UNK] a"),
        ("a中文a", "a 中 文 a"),
        ("a[MASK]a [mask]", "a [MASK] a [UNK] [UNK] [UNK]"),
        ("a\x00\u200b\ue000a\u2028a", "a ##a a"),
        ("ΣΣ", "σ ##σ"),
        ("a" * 101, "[UNK]"),
    ],
)
def test_rules(text, tokens):
    assert TOKENIZER.encode(text).tokens[1:-1] == tokens.split()


def test_cased_keeps_capitals_and_accents():
    assert Tokenizer(PIECES, lowercase=False).encode("Café cafe").tokens[1:-1] == ["Café", "cafe"]


def test_pairs_offsets_and_truncation():
    encoding = TOKENIZER.encode(" Café", "a a a a a", max_length=7)
    assert encoding.tokens == ["[CLS]", "cafe", "[SEP]", "a", "a", "a", "[SEP]"]
    assert encoding.segments == [0, 0, 0, 1, 1, 1, 1]
    assert encoding.offsets[:5] == [(0, 0), (1, 5), (0, 0), (0, 1), (2, 3)]
    assert encoding.cut == 2


def test_decoding():
    assert TOKENIZER.decode(TOKENIZER.encode("Unaffable , [MASK]!").ids) == "unaffable, [MASK]!"


@given(st.text(st.characters(), max_size=40))
def test_offsets_are_in_order_and_in_the_text(text):
    offsets = sample_tokenizer().encode(text).offsets[1:-1]
    assert offsets == sorted(offsets)
    assert all(0 <= start < end <= len(text) for start, end in offsets)


def test_the_commonest_pairs_merge_first():
    learned = learn_vocabulary(["low low low lower newest"], 5 + 8 + 2).vocabulary
    assert learned[-2:] == ("##ow", "low")


@given(st.lists(st.text("abc.É中 ", min_size=1, max_size=12), min_size=1, max_size=8))
def test_a_learned_vocabulary_spells_its_own_text(texts):
    tokenizer = learn_vocabulary([*texts, "a"], 25)
    assert len(set(tokenizer.vocabulary)) == len(tokenizer) <= 25
    assert all("[UNK]" not in tokenizer.encode(text).tokens for text in texts)


@pytest.mark.parametrize(("text", "said"), [(" ", "no text"), ("abcdefgh", "at least")])
def test_impossible_vocabularies(text, said):
    with pytest.raises(MinibertError, match=said):
        learn_vocabulary([text], 7)


def test_sentences():
    text = 'Dr. Watson left, e.g. by cab. "Why?" Nobody knew. 他走了。“为什么？”没人知道'
    assert split_sentences(text) == [
        *("Dr. Watson left, e.g. by cab.", '"Why?"', "Nobody knew."),
        *("他走了。", "“为什么？”", "没人知道"),
    ]

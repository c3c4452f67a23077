"""Any tokenizer but BERT's own, by the `tokenizers` library.

That is byte-level BPE, SentencePiece, and WordPiece with added tokens or other rules.
"""

import re
from collections.abc import Iterable, Mapping

from minibert.messages import MinibertError
from minibert.text.tokenizer import Layout, Piece, Tokenizer

_END = "<|endoftext|>"  # GPT-2's one special token
# What each special token may be called, under transformers' name for its role.
ROLES = {
    "pad_token": ("<pad>", "[PAD]", _END),
    "unk_token": ("<unk>", "[UNK]", _END),
    "cls_token": ("<s>", "[CLS]", _END),
    "sep_token": ("</s>", "[SEP]", _END),
    "mask_token": ("<mask>", "[MASK]"),
}
_STAND_INS = {"cls_token": "bos_token", "sep_token": "eos_token", "pad_token": "eos_token"}
_SPACES = ("Ġ", "▁")  # how each of the two spells the space before a word


class SubwordTokenizer(Tokenizer):
    """A Tokenizer from the text of a tokenizer.json. Without a mask token, `mask_id` is -1."""

    def __init__(self, description: str, named: Mapping[str, str], split_special: bool) -> None:
        try:
            import tokenizers

            if not tokenizers.__version__.startswith("0."):  # 1.0 has another API
                raise ImportError
        except ImportError:
            raise MinibertError(
                "This model's tokenizer needs the `tokenizers` library, older than 1.0; install it "
                'with pip install "tokenizers<1".'
            ) from None
        try:
            self._library = tokenizers.Tokenizer.from_str(description)
        except Exception as error:  # the library has no class of its own for them
            raise MinibertError(f"The model's tokenizer.json is malformed ({error}).") from None
        self._library.no_padding()
        self._library.no_truncation()
        self._description, self._ids = description, self._library.get_vocab()
        self._whole = {token.content for token in self._library.get_added_tokens_decoder().values()}
        self._split_special = split_special  # is a [MASK] in a text cut up like any word?
        is_wordpiece = isinstance(self._library.model, tokenizers.models.WordPiece)
        self._prefix = self._library.model.continuing_subword_prefix if is_wordpiece else None
        size = max(self._ids.values(), default=-1) + 1
        self.vocabulary = tuple(self._library.id_to_token(index) or "" for index in range(size))
        usual, self._roles = self._find_roles({}), self._find_roles(named)
        self._is_unusual = is_wordpiece or split_special or self._roles != usual
        if missing := [role for role in ROLES if role not in (*self._roles, "mask_token")]:
            raise MinibertError(
                f"The tokenizer has no {missing[0]}; name one of its pieces as that in "
                "tokenizer_config.json."
            )
        ids = [self._ids[self._roles[role]] if role in self._roles else -1 for role in ROLES]
        self.pad_id, self.unknown_id, self.cls_id, self.sep_id, self.mask_id = ids
        self.special_ids = tuple(index for index in ids if index >= 0)
        self._find_layout()

    def _find_roles(self, named: Mapping[str, str]) -> dict[str, str]:
        """The token that is named for each role, else the usual one, else one of a like role."""
        roles = {}
        for role, usual in ROLES.items():
            names = named.get(role), *usual, named.get(_STAND_INS.get(role, ""))
            if found := [name for name in names if name and name in self._ids]:
                roles[role] = next((name for name in found if name in self._whole), found[0])
        return roles

    def _find_layout(self) -> None:
        """See what the library puts around one text and two."""
        word = next((x for x in self.vocabulary if x.isalnum() and self.pieces(x)), "a")
        single, pair = self._library.encode(word), self._library.encode(word, word)
        a, b = ([i for i, owner in enumerate(pair.sequence_ids) if owner == x] for x in (0, 1))
        if not (a and b):
            raise MinibertError("The model's tokenizer.json cannot spell plain text.")
        self._layout = Layout(pair.ids[: a[0]], pair.ids[a[-1] + 1 : b[0]], pair.ids[b[-1] + 1 :])
        ours = self.encode(word, word)
        if (single.ids, pair.ids) != (self.encode(word).ids, ours.ids) or b[0] < a[0]:
            raise MinibertError(
                "The post_processor in the model's tokenizer.json is not supported; it must keep "
                "a pair in order, and begin and end it as it does a single text."
            )
        known = {tuple(ours.segments): 1, (0,) * len(pair): 0}
        if self._layout.closing == [self.sep_id, self.cls_id]:  # XLNet itself sets that one apart
            known[(*ours.segments[:-1], 2)] = 1
        self._second_segment = known.get(tuple(pair.type_ids))

    def pieces(self, text: str) -> list[Piece]:
        text = re.sub("[\ud800-\udfff]", "\ufffd", text)  # the library refuses lone surrogates
        self._library.encode_special_tokens = self._split_special  # which a copy forgets
        found = self._library.encode(text, add_special_tokens=False)
        # A piece holds the space before its word, which is no part of an answer or an entity.
        return [
            Piece(index, end - len(text[start:end].lstrip() or text[start:end]), end)
            for index, (start, end) in zip(found.ids, found.offsets)
        ]

    def _text_of(self, ids: Iterable[int]) -> str:
        return self._library.decode([int(index) for index in ids], skip_special_tokens=False)

    def _readable(self, index: int) -> str:
        return self._text_of([index]).strip(" ") or self.vocabulary[index]

    def _continues(self, piece: str) -> bool:
        if self._prefix:
            return piece.startswith(self._prefix)
        return not piece.startswith(_SPACES) and piece[:1].isalnum()

    def _by_word(self, text: str) -> list[list[Piece]]:
        if self._prefix:
            return super()._by_word(text)
        words = ((m.span(), self.pieces(f" {m[0]}")) for m in re.finditer(r"\w+|[^\w\s]", text))
        return [[Piece(p.id, *span) for p in pieces] for span, pieces in words if pieces]

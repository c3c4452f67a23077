"""A text for a text, such as a translation or a summary, by a model that has a decoder."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from minibert.architectures.model import Model
from minibert.architectures.text_to_text import has_decoder, target_loss, write
from minibert.arrays import Array, LossBackward, Shape
from minibert.data.columns import Columns, Roles
from minibert.data.examples import Example
from minibert.data.items import Item
from minibert.data.texts import read_examples
from minibert.messages import MinibertError, log
from minibert.model.config import Config
from minibert.relatives.t5 import T5, T5Config
from minibert.text.internals import words_of
from minibert.text.tokenizer import Tokenizer
from minibert.workflows.tasks.bleu import bleu
from minibert.workflows.tasks.task import Prediction, Task

_NAMES = {"text": "text source src input", "label": "target tgt output summary translation"}


class Seq2Seq(Task):
    """An example's label is its target."""

    name = "seq2seq"
    _tokenizer: Tokenizer  # these two are those of the latest `prepare`
    _most: int
    _warned = False

    @classmethod
    def read(cls, path: Path, columns: Columns, labelled: bool) -> Iterable[Example]:
        needed = ["text", "label"] if labelled else ["text"]
        return read_examples(path, columns, Roles(needed, ["pair"], _NAMES))

    def check(self, examples: Sequence[Example]) -> list[Example]:
        for example in examples:
            if not (isinstance(example.label, str) and example.label.strip()):
                raise MinibertError(f"{example.where} has no text for its target; give it one.")
        return list(examples)

    def head_shapes(self, config: Config) -> dict[str, Shape]:
        if not isinstance(config, T5Config):
            raise MinibertError(
                "seq2seq needs a model with a decoder; use --model t5, or one from `pretrain "
                "--architecture t5`."
            )
        return T5.pretraining.head_shapes(config)

    def prepare(self, example: Example, tokenizer: Tokenizer, max_length: int) -> list[Item]:
        self._tokenizer, self._most = tokenizer, max_length
        source = tokenizer.encode(example.text, example.pair, max_length)
        pieces = tokenizer.pieces(example.label) if isinstance(example.label, str) else []
        target = [*(piece.id for piece in pieces), tokenizer.sep_id]
        return [
            Item([replace(source, cut=source.cut + len(target[max_length:]))], target[:max_length])
        ]

    def training_loss(
        self,
        model: Model,
        items: Sequence[Item],
        whole: Sequence[Item] | None = None,
        keys: Array | None = None,
    ) -> tuple[Array, LossBackward[None]]:
        return target_loss(model, items, whole or items, keys)

    def loss(self, logits: Array, items: Sequence[Item], whole: Sequence[Item]) -> NoReturn:
        raise MinibertError("The decoder needs the targets for its logits; call training_loss.")

    def _to_decode(self, model: Model, items: Sequence[Item]) -> list[Array]:
        """In the place of logits, the ids that the decoder writes."""
        if not has_decoder(model):
            raise MinibertError(
                "This model has no decoder; if its seq2seq is a Task of yours, define that first."
            )
        sources = [item.encodings[0].ids for item in items]
        return [np.array(ids) for ids in write(model, sources, self._most)]

    def decode(self, example: Example, items: Sequence[Item], logits: list[Array]) -> Prediction:
        ids = logits[0].tolist()
        if ids[-1] != self._tokenizer.sep_id and not self._warned:
            log.warning(f"Some answers had not ended after {self._most} tokens (--max-length).")
            self._warned = True
        return {"text": self._tokenizer.decode(ids).strip()}

    def score(
        self, examples: Sequence[Example], predictions: Sequence[Prediction]
    ) -> dict[str, Any]:
        texts = zip(*((e.text, e.label, p["text"]) for e, p in zip(examples, predictions)))
        sources, wanted, written = ([words_of(self._tokenizer, x) for x in some] for some in texts)
        return {
            "bleu": bleu(written, wanted),
            "exact_match": float(np.mean([a == b for a, b in zip(written, wanted)])),
            "bleu_baseline": bleu(sources, wanted),  # of copying the source
        }

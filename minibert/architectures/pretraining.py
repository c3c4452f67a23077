"""How an architecture learns from plain text: a corpus's passages as the loop's Objective."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from minibert.arrays import Array, Backward, LossBackward, Shape
from minibert.backends import finite, to_host
from minibert.data.corpus import Corpus
from minibert.data.items import Item, batches, lengths_in
from minibert.model.batch import Batch
from minibert.model.config import Config
from minibert.ops import cross_entropy
from minibert.pretraining.phrases import Phrases
from minibert.randomness import generator
from minibert.text.internals import layout_of
from minibert.text.tokenizer import Encoding, Tokenizer

if TYPE_CHECKING:
    from minibert.architectures.model import Model

_MOST_HELD_OUT = 5000  # passages to score


class Options(NamedTuple):
    mask_rate: float = 0.15
    whole_word: bool = False
    paired: bool = False
    mixture: tuple[float, float] = (0.8, 0.1)  # the shares of [MASK] and of random tokens
    phrases: Phrases | None = None  # to hide whole


class Pretraining(ABC):
    masked: ClassVar[bool] = False  # does it use [MASK], and so the Options?
    takes_a_rate: ClassVar[bool] = False  # if not, does it still guess only --mask-rate's share?
    paired: ClassVar[bool] = False  # does it train on pairs, unless the user says not to?
    pairs_mix_documents: ClassVar[bool] = False
    left_to_right: ClassVar[bool] = False  # can the model then write?
    loss_in_nats: ClassVar[bool] = True  # can the training loss be set beside the unigram's?
    has_decoder: ClassVar[bool] = False  # in its head, with which it answers a text
    reserved: ClassVar[tuple[str, ...]] = ()  # pieces to add to a vocabulary that is learned

    def __init__(
        self, corpus: Corpus, passages: Array, tokenizer: Tokenizer, options: Options | None = None
    ) -> None:
        self.corpus, self.passages, self.tokenizer = corpus, passages, tokenizer
        self.options = options or Options()

    @staticmethod
    @abstractmethod
    def head_shapes(config: Config) -> dict[str, Shape]:
        """The weights that only the guessing of tokens needs."""

    @staticmethod
    @abstractmethod
    def guess(model: Model, batch: Batch, rows: Array) -> tuple[Array, Backward[None]]:
        """Score the vocabulary for the tokens in `rows`, without looking at them: (len(rows), V).

        A model that guesses each token twice gives all its first guesses, then all its second.
        """

    @abstractmethod
    def items(self, indices: Array, rng: np.random.Generator) -> list[Item]: ...

    @abstractmethod
    def loss(
        self, model: Model, items: Sequence[Item], whole: Sequence[Item], keys: Array | None
    ) -> tuple[Array, LossBackward[None]]: ...

    @abstractmethod
    def scores(self, model: Model, held_out: Self) -> dict[str, Any]:
        """The loss on other passages, beside that of guessing from these ones' token counts."""

    def corrected(self, logits: Array) -> Array:
        """The logits whose softmax is the model's probabilities."""
        return logits

    def __len__(self) -> int:
        return len(self.passages)

    def fingerprint(self) -> dict[str, Any]:
        rate = {"--mask-rate": self.options.mask_rate} if self.takes_a_rate else {}
        return {"the corpus's hash": self.corpus.fingerprint[:12]} | rate

    def held_out(self, passages: Array) -> Self:
        """The same objective on other passages, to score."""
        return type(self)(self.corpus, passages, self.tokenizer)

    def items_to_score(self) -> list[Item]:
        return self.items(*self.sample_to_score())

    def sample_to_score(self) -> tuple[Array, np.random.Generator]:
        rng = generator(0, "held out")  # the same ones, with the same masks, for every run
        return rng.permutation(len(self.passages))[:_MOST_HELD_OUT], rng

    def token_scores(
        self, items: list[Item], guesses: Callable[[list[Item]], tuple[Array, Array]]
    ) -> dict[str, Any]:
        """Means over the tokens. `guesses` gives some items' logits, and the right ids."""
        sums, count = dict.fromkeys(["lm_loss", "unigram_loss", "lm_accuracy"], 0.0), 0
        for logits, wanted in map(guesses, batches(items, lengths_in)):
            sums["lm_loss"] += float(finite(cross_entropy(logits, wanted, 1)[0]))
            sums["unigram_loss"] -= float(np.log(self.frequencies[wanted]).sum())
            sums["lm_accuracy"] += int((to_host(logits.argmax(axis=1)) == wanted).sum())
            count += len(wanted)
        return {name: x / max(count, 1) for name, x in sums.items()} | {"examples": len(items)}

    @cached_property
    def frequencies(self) -> Array:
        counts = np.ones(len(self.tokenizer))  # add one, so that no token is impossible
        for index in self.passages:
            np.add.at(counts, self.corpus.passage(index)[0], 1)
        return counts / counts.sum()

    def encoding(self, ids: Array, segments: Array) -> Encoding:
        tokens = [self.tokenizer.vocabulary[index] for index in ids.tolist()]
        return Encoding(tokens, ids.tolist(), segments.tolist(), [(0, 0)] * len(ids))

    def single(self, ids: Sequence[int] | Array) -> Encoding:
        """One text, with the special tokens that the tokenizer puts around one."""
        opening, _, closing = layout_of(self.tokenizer)
        whole = np.array([*opening, *ids, *closing])
        return self.encoding(whole, np.zeros_like(whole))


def batch_of_ids(sequences: Sequence[Array]) -> Batch:
    """Single texts, for inference."""
    ids = np.concatenate(sequences)
    return Batch(ids, np.zeros_like(ids), np.array([len(x) for x in sequences]), inference=True)

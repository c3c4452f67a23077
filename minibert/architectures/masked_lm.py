"""BERT's pretraining, from a corpus to the textbook's masks, pairs and losses."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from minibert.architectures import tensors
from minibert.architectures.pretraining import Options, Pretraining, batch_of_ids
from minibert.arrays import Array, Backward, LossBackward
from minibert.backends import current_backend, finite, to_host
from minibert.data.items import Item, batches, lengths_in
from minibert.model.batch import Batch
from minibert.model.heads import masked_lm_head, next_sentence_head
from minibert.ops import cross_entropy
from minibert.pretraining.losses import Heads, Targets, pretraining_loss
from minibert.pretraining.masking import Vocabulary, choose_tokens, hide_tokens
from minibert.pretraining.pairs import Passage, lay_out, sentence_pair
from minibert.pretraining.phrases import choose_phrases
from minibert.pretraining.whole_words import choose_words
from minibert.text.internals import continuations

if TYPE_CHECKING:
    from minibert.architectures.model import Model

_LONGEST_SCORED = 126  # tokens between [CLS] and [SEP], for `masked_loss`


class Hidden(NamedTuple):
    """The target of one sequence."""

    positions: Array
    originals: Array
    pair_label: int | None  # None when that task is off


class MaskedLM(Pretraining):
    """Passages are paired and masked afresh each time that they are drawn."""

    masked = True
    paired: ClassVar[bool] = True
    pairs_mix_documents: ClassVar[bool] = True
    pair_task: ClassVar[str] = "next_sentence"
    head_shapes = staticmethod(tensors.masked_lm_shapes)

    def items(self, indices: Array, rng: np.random.Generator) -> list[Item]:
        return [self._item(index, rng) for index in self.passages[indices]]

    def pair(self, index: int, rng: np.random.Generator) -> tuple[Array, Array, int]:
        elsewhere = partial(self._from_another_document, index, rng)
        return sentence_pair(self.corpus.passage(index), elsewhere, self.corpus.room, rng)

    @staticmethod
    def loss(
        model: Model, items: Sequence[Item], whole: Sequence[Item], keys: Array | None
    ) -> tuple[Array, LossBackward[None]]:
        batch = Batch.pack([item.encodings[0] for item in items], keys)
        heads = _heads(model, paired=items[0].target.pair_label is not None)
        targets = _targets(batch, items, whole)
        labels = [targets.pair_labels] if heads.next_sentence else []
        current_backend().expect([targets.rows], [targets.originals, *labels])
        return pretraining_loss(model.encode, batch, targets, heads, model.config)

    @staticmethod
    def guess(model: Model, batch: Batch, rows: Array) -> tuple[Array, Backward[None]]:
        ids = batch.ids.copy()
        ids[rows] = model.tokenizer.mask_id
        hidden, encoder_backward = model.encode(replace(batch, ids=ids))
        weights = tensors.masked_lm_weights(model)
        logits, head_backward = masked_lm_head(hidden, rows, weights, model.config)
        return logits, lambda dlogits: encoder_backward(head_backward(dlogits))

    def fingerprint(self) -> dict[str, Any]:
        flags = "--mask-rate", "--whole-word", "--next-sentence", "the --recipe's mixture"
        phrases = self.options.phrases
        spans = phrases and hashlib.sha256(repr(sorted(phrases.ids)).encode()).hexdigest()[:12]
        return super().fingerprint() | dict(zip(flags, self.options)) | {"--spans": spans}

    def held_out(self, passages: Array) -> Self:
        """It always masks the paper's 15%, in the paper's mixture."""
        other = type(self)(
            self.corpus, passages, self.tokenizer, Options(paired=self.options.paired)
        )
        if not np.ptp(self.corpus.documents[passages]):  # else both halves of a pair stay unseen
            other.pool = np.arange(len(self.corpus))
        return other

    def scores(self, model: Model, held_out: Self) -> dict[str, Any]:
        items, heads = held_out.items_to_score(), _heads(model, held_out.options.paired)
        masks = max(sum(len(item.target.positions) for item in items), 1)
        scores = dict.fromkeys(["mlm_loss", "unigram_loss", "mlm_accuracy"], 0.0)
        pairs_right = 0
        for some in batches(items, lengths_in):
            batch = Batch.pack([item.encodings[0] for item in some], inference=True)
            rows, originals, pair_labels, *_ = _targets(batch, some, some)
            hidden, _ = model.encode(batch)
            logits, _ = masked_lm_head(hidden, rows, heads.masked_lm, model.config)
            scores["mlm_loss"] += float(finite(cross_entropy(logits, originals, masks)[0]))
            scores["unigram_loss"] -= float(np.log(self.frequencies[originals]).sum()) / masks
            scores["mlm_accuracy"] += (
                int((to_host(logits.argmax(axis=1)) == originals).sum()) / masks
            )
            if heads.next_sentence:
                logits, _ = next_sentence_head(hidden, batch, heads.next_sentence, model.config)
                pairs_right += int((finite(logits).argmax(axis=1) == pair_labels).sum())
        if heads.next_sentence:
            scores[f"{self.pair_task}_accuracy"] = pairs_right / len(items)
        return {"masked_loss": held_out.masked_loss(model)} | scores | {"examples": len(items)}

    def masked_loss(self, model: Model) -> float:
        """The loss with every chosen token shown as [MASK], in single texts of at most 128.

        `mlm_loss` is lower, since a tenth of its answers stand in the input. This one is also the
        same test whatever the run's masking rate, and with or without pairs.
        """
        indices, rng = self.sample_to_score()
        texts = (self.corpus.passage(index)[0] for index in self.passages[indices])
        parts = (part for x in texts for part in np.array_split(x, -(-len(x) // _LONGEST_SCORED)))
        sequences = (lay_out([x], self.tokenizer.cls_id, self.tokenizer.sep_id)[0] for x in parts)
        total, count = 0.0, 0
        for some in batches(sequences, lambda ids: [len(ids)]):
            batch = batch_of_ids(some)
            chosen = (choose_tokens(ids, self.vocabulary, 0.15, rng) for ids in some)
            rows = np.concatenate([start + at for start, at in zip(batch.starts, chosen)])
            logits, _ = self.guess(model, batch, rows)
            total += float(finite(cross_entropy(logits, batch.ids[rows], 1)[0]))
            count += len(rows)
        return total / max(count, 1)

    @cached_property
    def pool(self) -> Array:
        """The passages that a pair's wrong half may come from, in order."""
        return self.passages

    @cached_property
    def vocabulary(self) -> Vocabulary:
        is_ordinary = np.ones(len(self.tokenizer), bool)
        is_ordinary[list(self.tokenizer.special_ids)] = False
        return Vocabulary(self.tokenizer.mask_id, is_ordinary, np.flatnonzero(is_ordinary))

    @cached_property
    def _continues(self) -> Array:
        return np.array(continuations(self.tokenizer))

    @cached_property
    def _pools_documents(self) -> Array:
        return self.corpus.documents[self.pool]

    def _item(self, index: int, rng: np.random.Generator) -> Item:
        sentences, label = [self.corpus.passage(index)[0]], None
        if self.options.paired:
            *sentences, label = self.pair(index, rng)
        ids, segments = lay_out(sentences, self.tokenizer.cls_id, self.tokenizer.sep_id)
        rate, phrases = self.options.mask_rate, self.options.phrases
        if phrases:
            at = choose_phrases(ids, self.vocabulary, self._continues, phrases, rate, rng)
        elif self.options.whole_word:
            at = choose_words(ids, self.vocabulary, self._continues, rate, rng)
        else:
            at = choose_tokens(ids, self.vocabulary, rate, rng)
        seen = hide_tokens(ids, at, self.vocabulary, rng, self.options.mixture)
        return Item([self.encoding(seen, segments)], Hidden(at, ids[at], label))

    def _from_another_document(self, index: int, rng: np.random.Generator) -> Passage:
        """Draw from the pool, with this document's own passages stepped over."""
        document = self.corpus.documents[index]
        own_start, own_stop = np.searchsorted(self._pools_documents, [document, document + 1])
        other = int(rng.integers(len(self.pool) - (own_stop - own_start)))
        return self.corpus.passage(self.pool[other + (own_stop - own_start) * (other >= own_start)])


class MaskedLMAlone(MaskedLM):
    """RoBERTa found that the next-sentence task adds nothing, and later models leave it out."""

    paired = False


def _heads(model: Model, paired: bool) -> Heads:
    pair_head = tensors.sentence_weights(model, tensors.NEXT_SENTENCE) if paired else None
    return Heads(tensors.masked_lm_weights(model), pair_head)


def _targets(batch: Batch, items: Sequence[Item], whole: Sequence[Item]) -> Targets:
    rows = [start + item.target.positions for start, item in zip(batch.starts, items)]
    return Targets(
        np.concatenate(rows),
        np.concatenate([item.target.originals for item in items]),
        np.array([item.target.pair_label for item in items]),
        sum(len(item.target.positions) for item in whole),
        len(whole),
    )

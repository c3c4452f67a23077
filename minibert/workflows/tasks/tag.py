"""Around `minibert/tasks/tag.py`: words, tags and entities, predictions and scores."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from minibert import plots
from minibert.architectures.heads import run_head
from minibert.architectures.model import Model
from minibert.architectures.tensors import task_shapes
from minibert.arrays import Array, Backward, LossBackward, Shape
from minibert.data.columns import Columns
from minibert.data.examples import Example
from minibert.data.items import Item, lengths_in
from minibert.data.tag_schemes import are_entity_tags
from minibert.data.tagged import read_tagged
from minibert.messages import MinibertError, listed, log
from minibert.model.batch import Batch
from minibert.model.config import Config
from minibert.ops import take_rows
from minibert.tasks.tag import tagging_loss, word_windows
from minibert.text.internals import layout_of, pieces_by_word
from minibert.text.tokenizer import Piece, Tokenizer
from minibert.workflows.tasks import metrics
from minibert.workflows.tasks.built_in import BuiltInTask
from minibert.workflows.tasks.class_weights import CLASS_WEIGHTS, weighted_loss
from minibert.workflows.tasks.entities import entities
from minibert.workflows.tasks.tags import as_the_model_has_them, tags_in, tags_to_learn
from minibert.workflows.tasks.task import Prediction


class Words(NamedTuple):
    """The words that one window is to tag."""

    rows: list[int]  # where each one's first piece is
    spans: list[tuple[int, int]]  # and its characters
    tags: list[str]


class Tag(BuiltInTask):
    name = "tag"
    per_token = True

    @classmethod
    def read(cls, path: Path, columns: Columns, labelled: bool) -> Iterable[Example]:
        return read_tagged(path, columns, labelled)

    @classmethod
    def for_examples(cls, examples: Sequence[Example]) -> Self:
        return cls(tags_to_learn(examples))

    def check(self, examples: Sequence[Example]) -> list[Example]:
        examples = as_the_model_has_them(examples, self.labels)
        found = tags_in(examples)
        if not (found & set(self.labels)) - {"O"} and found != {"O"}:
            raise MinibertError(
                f"The data's tags ({listed(sorted(found), 5)}) are unknown labels to the model, "
                f"which has {listed(self.labels)}."
            )
        if unknown := sorted(found - set(self.labels)):
            log.warning(f"The model lacks the tags {listed(unknown)}, and will get those wrong.")
        return examples

    def head_shapes(self, config: Config) -> dict[str, Shape]:
        return task_shapes(config, self.name, len(self.labels))

    def prepare(self, example: Example, tokenizer: Tokenizer, max_length: int) -> list[Item]:
        pieces, firsts, spans = _split(example, tokenizer)
        layout, items = layout_of(tokenizer), []
        room = max_length - layout.size(1)
        for start, own in word_windows(firsts, len(pieces), room):
            rows = [len(layout.opening) + first - start for first in firsts[own]]
            words = Words(rows, spans[own], (example.label or [])[own])
            items.append(Item([tokenizer.join(pieces[start : start + room])], words))
        return items

    def head(self, model: Model, hidden: Array, batch: Batch) -> tuple[Array, Backward]:
        return run_head("token_head", model, hidden, batch)

    def loss(
        self, logits: Array, items: Sequence[Item], whole: Sequence[Item]
    ) -> tuple[Array, LossBackward]:
        if CLASS_WEIGHTS in self.options:
            own, every = ([tag for x in xs for tag in x.target.tags] for xs in (items, whole))
            words, rows_backward = self.alternatives(logits, items)
            loss, loss_backward = weighted_loss(self, words, own, every)
            return loss, lambda dloss: rows_backward(loss_backward(dloss))
        tags = np.array([self.labels.index(tag) for item in items for tag in item.target.tags])
        return tagging_loss(logits, _word_rows(items), tags, self.count(whole))

    def count(self, items: Sequence[Item]) -> int:
        return sum(len(item.target.rows) for item in items)

    def alternatives(self, logits: Array, items: Sequence[Item]) -> tuple[Array, Backward]:
        return take_rows(logits, _word_rows(items))

    def decode(self, example: Example, items: Sequence[Item], logits: list[Array]) -> Prediction:
        text = " ".join(example.words) or example.text
        spans = [span for item in items for span in item.target.spans]
        best = [rows[item.target.rows].argmax(axis=1) for item, rows in zip(items, logits)]
        tags = [self.labels[index] for indices in best for index in indices]
        prediction: Prediction = {"words": [text[a:b] for a, b in spans], "tags": tags}
        if are_entity_tags(self.labels):
            found = [(kind, spans[a][0], spans[b - 1][1]) for kind, a, b in entities(tags)]
            prediction["entities"] = [
                {"text": text[start:end], "type": kind, "start": start, "end": end}
                for kind, start, end in found
            ]
        return prediction

    def score(
        self, examples: Sequence[Example], predictions: Sequence[Prediction]
    ) -> dict[str, Any]:
        true_tags, predicted_tags = _word_tags(examples, predictions)
        by_word = metrics.class_scores(true_tags, predicted_tags)
        scores = {name: by_word[name] for name in ("accuracy", "majority_baseline", "per_class")}
        if not (are_entity_tags(self.labels) and are_entity_tags({"O", *true_tags})):
            return scores
        true = {(i, x) for i, example in enumerate(examples) for x in entities(example.label)}
        found = {(i, x) for i, guess in enumerate(predictions) for x in entities(guess["tags"])}
        counts = [Counter(x.type for _, x in some) for some in (true & found, found, true)]
        overall = metrics.precision_recall_f1(*(count.total() for count in counts))
        return overall | scores | {"per_class": metrics.per_class(*counts)}

    def figures(
        self, examples: Sequence[Example], predictions: Sequence[Prediction]
    ) -> dict[str, Any]:
        return {"confusion.png": plots.confusion_matrix(*_word_tags(examples, predictions))}


def _word_rows(items: Sequence[Item]) -> Array:
    starts = np.cumsum([0, *lengths_in(*items)])
    return np.concatenate([start + item.target.rows for start, item in zip(starts, items)])


def _word_tags(
    examples: Sequence[Example], predictions: Sequence[Prediction]
) -> tuple[list[str], list[str]]:
    return [t for e in examples for t in e.label], [t for p in predictions for t in p["tags"]]


def _split(
    example: Example, tokenizer: Tokenizer
) -> tuple[list[Piece], list[int], list[tuple[int, int]]]:
    """All the pieces; the index of each word's first piece; and each word's characters."""
    pieces: list[Piece] = []
    firsts, spans, at = [], [], 0
    for word in example.words:
        firsts.append(len(pieces))
        spans.append((at, at + len(word)))
        # An invisible word has no pieces, and would shift every later tag by one. (The space is
        # for GPT-2 and RoBERTa, in whose vocabularies it is part of the word.)
        pieces += tokenizer.pieces(f" {word}") or [Piece(tokenizer.unknown_id, 0, len(word))]
        at += len(word) + 1
    for word_pieces in [] if example.words else pieces_by_word(tokenizer, example.text):
        firsts.append(len(pieces))
        spans.append((word_pieces[0].start, word_pieces[-1].end))
        pieces += word_pieces
    return pieces, firsts, spans

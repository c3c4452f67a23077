"""Around `minibert/tasks/qa.py`: questions, passages and answers, predictions and scores."""

import math
import re
import string
import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from minibert import plots
from minibert.architectures.heads import run_head
from minibert.architectures.model import Model
from minibert.architectures.tensors import task_shapes
from minibert.arrays import Array, Backward, LossBackward, Shape
from minibert.data.columns import Columns
from minibert.data.examples import Example
from minibert.data.items import Item, lengths_in
from minibert.data.squad import read_questions
from minibert.messages import MinibertError, quoted
from minibert.model.batch import Batch
from minibert.model.config import Config
from minibert.tasks.qa import (
    Span,
    best_span,
    no_answer_score,
    position_scores,
    span_loss,
    window_starts,
)
from minibert.text.internals import layout_of
from minibert.text.tokenizer import Tokenizer
from minibert.workflows.tasks.built_in import BuiltInTask
from minibert.workflows.tasks.metrics import precision_recall_f1
from minibert.workflows.tasks.task import Prediction

LONGEST_QUESTION = 64  # in tokens
THRESHOLD = "no_answer_threshold"  # the paper's tau. Without it, there is always an answer.
_UNSPACED = re.compile("([\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0002fa1f])")


class QuestionAnswering(BuiltInTask):
    name = "qa"
    max_length = 384
    per_token = True

    @classmethod
    def read(cls, path: Path, columns: Columns, labelled: bool) -> Iterable[Example]:
        return read_questions(path, columns, labelled)

    @classmethod
    def for_examples(cls, examples: Sequence[Example]) -> Self:
        return cls(options={} if all(e.label for e in examples) else {THRESHOLD: 0.0})

    def check(self, examples: Sequence[Example]) -> list[Example]:
        return [replace(example, label=_located(example)) for example in examples]

    def head_shapes(self, config: Config) -> dict[str, Shape]:
        return task_shapes(config, self.name, 0)

    def prepare(self, example: Example, tokenizer: Tokenizer, max_length: int) -> list[Item]:
        question, passage = tokenizer.pieces(example.text), tokenizer.pieces(example.pair or "")
        if not passage:
            raise MinibertError(f"{example.where} has no passage to find the answer in (--pair).")
        for_text = max_length - layout_of(tokenizer).size(2)
        kept = question[: min(LONGEST_QUESTION, for_text // 2)]
        room = for_text - len(kept)
        inside = []  # the passage's tokens that the answer touches
        if example.label:
            text, begin = example.label[0]
            inside = [
                i for i, p in enumerate(passage) if begin < p.end and p.start < begin + len(text)
            ]
        items = []
        for start in window_starts(len(passage), room):
            encoding = tokenizer.join(kept, passage[start : start + room])
            shift, span = encoding.segments.index(1) - start, Span(0, 0)
            if inside and start <= inside[0] and inside[-1] < start + room:
                span = Span(inside[0] + shift, inside[-1] + shift)
            items.append(Item([replace(encoding, cut=len(question) - len(kept))], span))
        return items

    def head(self, model: Model, hidden: Array, batch: Batch) -> tuple[Array, Backward]:
        return run_head("span_head", model, hidden, batch)

    def loss(
        self, logits: Array, items: Sequence[Item], whole: Sequence[Item]
    ) -> tuple[Array, LossBackward]:
        spans = np.array([item.target for item in items])
        return span_loss(logits, np.array(lengths_in(*items)), spans, self.count(whole))

    def count(self, items: Sequence[Item]) -> int:
        return 2 * len(items)

    def alternatives(self, logits: Array, items: Sequence[Item]) -> tuple[Array, Backward]:
        return position_scores(logits, np.array(lengths_in(*items)))

    def decode(self, example: Example, items: Sequence[Item], logits: list[Array]) -> Prediction:
        best, start, end = -math.inf, 0, 0
        for item, rows in zip(items, logits):
            encoding = item.encodings[0]
            shift = encoding.segments.index(1)
            stop = -1 if encoding.offsets[-1] == (0, 0) else None  # GPT-2 has no [SEP] there
            score, span = best_span(rows[shift:stop, 0], rows[shift:stop, 1])
            if score > best:
                offsets = encoding.offsets[shift:]
                best, start, end = score, offsets[span.first][0], offsets[span.last][1]
        no_answer = min(map(no_answer_score, logits))
        if THRESHOLD in self.options and best <= no_answer + self.options[THRESHOLD]:
            start = end = 0
        answer = (example.pair or "")[start:end]
        return {"answer": answer, "start": start, "end": end, "score": best - no_answer}

    def score(
        self, examples: Sequence[Example], predictions: Sequence[Prediction]
    ) -> dict[str, Any]:
        exact_match, f1 = np.mean(_matches(examples, predictions), axis=0).tolist()
        scores = {"exact_match": exact_match, "f1": f1}
        if unanswerable := sum(not example.label for example in examples):
            scores["no_answer_baseline"] = unanswerable / len(examples)
        return scores

    def group(self, example: Example) -> Hashable:
        return example.pair

    def figures(
        self, examples: Sequence[Example], predictions: Sequence[Prediction]
    ) -> dict[str, Any]:
        true = ["answer" if example.label else "no answer" for example in examples]
        outcomes = [
            "no answer" if not p["answer"] else "exact" if exact else "partial" if f1 else "wrong"
            for p, (exact, f1) in zip(predictions, _matches(examples, predictions))
        ]
        return {"confusion.png": plots.confusion_matrix(true, outcomes, square=False)}


def _located(example: Example) -> list[tuple[str, int]]:
    """Each answer with its true offset. A missing or wrong one is mended if the text is there."""
    passage, answers = example.pair or "", []
    for answer in [example.label] if isinstance(example.label, str) else example.label:
        text, start = (answer, -1) if isinstance(answer, str) else answer
        if start < 0 or not passage.startswith(text, start):
            patterns = rf"(?<!\w){re.escape(text)}(?!\w)", re.escape(text)  # whole words, if it can
            whole, anywhere = ([m.start() for m in re.finditer(p, passage)] for p in patterns)
            if not anywhere:
                raise MinibertError(f"{example.where}: {quoted(text)} is not in the passage.")
            start = min((abs(place - start), place) for place in whole or anywhere)[1]
        answers += [(text, start)] if text else []
    return answers


def _matches(
    examples: Sequence[Example], predictions: Sequence[Prediction]
) -> list[tuple[float, float]]:
    """SQuAD's exact match and word F1 for each question, against the nearest right answer."""
    matches = []
    for example, prediction in zip(examples, predictions, strict=True):
        texts = [text for text, _ in example.label]
        split = _characters if _UNSPACED.search("".join([example.text, *texts])) else _plain_words
        guess, answers = split(prediction["answer"]), [*filter(None, map(split, texts))] or [[]]
        shared = [(Counter(guess) & Counter(answer)).total() for answer in answers]
        f1 = max(precision_recall_f1(n, len(guess), len(a))["f1"] for n, a in zip(shared, answers))
        matches.append((1.0, 1.0) if guess in answers else (0.0, f1))
    return matches


def _plain_words(text: str) -> list[str]:
    bare = text.lower().translate(str.maketrans("", "", string.punctuation))
    return re.sub(r"\b(a|an|the)\b", " ", bare).split()


def _characters(text: str) -> list[str]:
    """As in MLQA: each Chinese or Japanese character is a word, and no punctuation counts."""
    kept = (c for c in text.lower() if c not in string.punctuation)
    bare = "".join(c for c in kept if not unicodedata.category(c).startswith("P"))
    return _UNSPACED.sub(r" \1 ", bare).split()

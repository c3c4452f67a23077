"""What `--eval-every` shows of a model as it trains: held-out scores, and a few guesses."""

import itertools
import statistics
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from minibert.architectures.model import Model
from minibert.architectures.pretraining import Pretraining, batch_of_ids
from minibert.arrays import Array
from minibert.backends import finite
from minibert.data.examples import Example
from minibert.messages import quoted
from minibert.ops import softmax
from minibert.pretraining.pairs import lay_out
from minibert.randomness import generator
from minibert.text.internals import continuations, readable
from minibert.training.watching import Exam, merit
from minibert.workflows.inference import predictions, scores_of
from minibert.workflows.tasks.describing import describe_prediction
from minibert.workflows.tasks.task import Task

_SHOWN = 3  # sentences, and guesses for each
_PASSAGES = 300  # of those held out: a look then costs a few training steps


def pretraining_exam(model: Model, training: Pretraining, held: Array) -> Exam:
    some = generator(0, "exam").permutation(held)[:_PASSAGES]
    held_out = training.held_out(np.sort(some))

    def scores() -> dict[str, Any]:
        found = training.scores(model, held_out)
        return {name: x for name, x in found.items() if name != "unigram_loss"}

    def guesses() -> list[str]:
        blanks = itertools.islice(_blanks(training, some), _SHOWN)
        return [_filled_in(model, training, *blank) for blank in blanks]

    return Exam(scores, guesses)


def task_exam(model: Model, task: Task, held_out: Sequence[Example]) -> Exam | None:
    def scores() -> dict[str, Any]:
        found = scores_of(model, task, held_out)
        found = {name: x for name, x in found.items() if not name.endswith("baseline")}
        # Where the model must find things, its precision or accuracy can be high as it finds few.
        by_f1 = "f1" in found and found.keys() & {"precision", "micro_f1", "exact_match"}
        return {"f1": found["f1"]} | found if by_f1 else found

    def guesses() -> list[str]:
        return [
            f"{quoted(example.text or ' '.join(example.words), 60)}: {describe_prediction(guess)}"
            for example, guess in predictions(model, task, held_out[:_SHOWN])
        ]

    return Exam(scores, guesses) if held_out else None


def joint_exam(exams: Mapping[str, Exam]) -> Exam | None:
    """For several tasks: the mean of each one's first score, and then those scores."""

    def scores() -> dict[str, Any]:
        each = {name: merit(exam.scores()) or 0.0 for name, exam in exams.items()}
        return {"mean score": statistics.fmean(each.values())} | each  # no task's name has a space

    def guesses() -> list[str]:
        return [f"{name}, {exam.guesses()[0]}" for name, exam in exams.items()]

    return Exam(scores, guesses) if exams else None


def _blanks(training: Pretraining, passages: Array) -> Iterator[tuple[Array, int]]:
    """Short sentences, each with the place of a word to guess that is a single token."""
    tokenizer, rng = training.tokenizer, generator(0, "blanks")
    continues = np.array(continuations(tokenizer))
    for index in passages:
        ids, starts = training.corpus.passage(index)
        sentence = min(np.split(ids, starts[1:]), key=lambda ids: abs(len(ids) - 12))[:24]
        inside = continues[sentence] | np.append(continues[sentence[1:]], False)
        words = [readable(tokenizer, token).strip() for token in sentence]
        places = [i for i, word in enumerate(words) if i and word.isalpha() and not inside[i]]
        if places:
            yield sentence, int(rng.choice(places))


def _filled_in(model: Model, training: Pretraining, sentence: Array, place: int) -> str:
    tokenizer = model.tokenizer
    batch = batch_of_ids([lay_out([sentence], tokenizer.cls_id, tokenizer.sep_id)[0]])
    logits, _ = training.guess(model, batch, np.array([place + 1]))
    probabilities = softmax(finite(training.corrected(logits)))[0][0, : len(tokenizer)]
    best = np.argsort(-probabilities, kind="stable")[:_SHOWN]
    guesses = (f"{readable(tokenizer, i).strip()} {probabilities[i]:.0%}" for i in best)
    parts = np.split(sentence, [place, place + 1])
    before, word, after = (tokenizer.decode(part).strip() for part in parts)
    return f"{before} [{word}] {after}".rstrip() + f"  ->  {', '.join(guesses)}"

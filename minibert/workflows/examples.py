"""From what the user gave as DATA to examples, and holding some of them out."""

import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import TypeAlias, cast

from minibert.data.columns import Columns
from minibert.data.datasets import find_data
from minibert.data.examples import Example
from minibert.data.files import PathLike
from minibert.data.names import with_encoding
from minibert.messages import MinibertError, log, quoted
from minibert.randomness import generator
from minibert.workflows.tasks.built_in import BuiltInTask, same_text
from minibert.workflows.tasks.retrieve import Retrieve
from minibert.workflows.tasks.task import Task, task_class

Data: TypeAlias = PathLike | Iterable[Example]  # a file, a data set's name, or the examples
Text: TypeAlias = str | tuple[str, str] | Example
_FEWEST_TO_SPLIT = 50
_FOR_A_FILE = "to read a file, use --file, or in Python predict_file or read_data"


def read_data(
    task: str,
    data: PathLike,
    split: str = "train",
    *,
    columns: Columns | None = None,
    labelled: bool = True,
    encoding: str | None = None,
) -> Iterator[Example]:
    """The examples in a file or folder, or in one split of a named data set.

    `columns` places what is not found by itself: {"text": "review", "label": 3}, and a
    workbook's {"sheet": "May"}. `encoding` overrules the one that is detected. The examples are
    read as they are needed, once: make a list of them to use them twice. A file of your own is
    read whole, whatever the `split`.
    """
    reader = task_class(task)
    source = find_data(data, task, split, with_encoding(columns, encoding))
    labelled = labelled and source.targets is None
    return _Once(source.select(reader.read(source.path, source.columns, labelled)), str(data))


class _Once(Iterator[Example]):
    """An iterator that says so if it is gone through a second time, rather than seem empty.

    Taking it in parts, with `next` or `islice`, is no second time.
    """

    def __init__(self, examples: Iterator[Example], name: str) -> None:
        self._name, self._parts, self._finished = name, 0, False
        self._examples = self._noting_the_end(examples)

    def __iter__(self) -> Iterator[Example]:
        if self._finished and self._parts == 1:
            raise MinibertError(
                f"The examples of {self._name} have been read already; to use them twice, keep "
                "them in a list: list(read_data(...))."
            )
        self._parts += 1
        return self._examples

    def __next__(self) -> Example:
        self._parts += 1
        return next(self._examples)

    def _noting_the_end(self, examples: Iterator[Example]) -> Iterator[Example]:
        yield from examples
        self._finished = True


def labelled_examples(task: str, data: Data, split: str, columns: Columns | None) -> list[Example]:
    if isinstance(data, str | os.PathLike):
        data = read_data(task, data, split, columns=columns)
    examples = list(as_examples(data))
    if not examples:
        raise MinibertError(f"The {split} data holds no examples.")
    for example in examples:
        if example.label is None and task_class(task) is not Retrieve:
            raise MinibertError(f"{example.where} has no label; give Example(text, label=...).")
        if task in ("classify", "tag", "qa", "choose") and _holds_nan(example.label):
            raise MinibertError(
                f"{example.where} has a missing value (NaN) for a label; fill it in, or leave the "
                "example out."
            )
    return examples


def _holds_nan(label: object) -> bool:
    """NaN, or pandas' NA."""
    if isinstance(label, list | tuple | set) or getattr(label, "shape", None):
        return any(map(_holds_nan, cast(Iterable[object], label)))
    return not isinstance(label, str) and str(label) in ("nan", "<NA>", "NaT")


def as_examples(texts: Text | Iterable[Text]) -> Iterator[Example]:
    """Accept a text, a pair of texts or an Example, or any number of them."""
    if isinstance(texts, os.PathLike):
        raise MinibertError(f"{texts} is a path, where texts should be; {_FOR_A_FILE}.")
    if isinstance(texts, Mapping) or hasattr(texts, "columns"):  # it would give its columns' names
        raise MinibertError(
            f"A {type(texts).__name__} is not read by its columns; give one column, such as "
            'table["text"], or a list of Example(text, label=...), with one for each row.'
        )
    for number, text in enumerate([texts] if isinstance(texts, str | Example) else texts, 1):
        parts = [text] if isinstance(text, str) else text
        if isinstance(parts, list | tuple) and len(parts) in (1, 2):
            text = Example(*parts) if all(isinstance(part, str) for part in parts) else text
        if not isinstance(text, Example):
            raise MinibertError(f"Input {number} must be a text, a pair of texts or an Example.")
        example = text if text.where else replace(text, where=f"Input {number}")
        if hasattr(example.words, "tolist"):  # of NumPy or pandas
            example = replace(example, words=example.words.tolist())
        if not isinstance(example.text, str) or not isinstance(example.pair, str | None):
            raise MinibertError(f"{example.where} has a text that is no string; give it as one.")
        if not (example.text.strip() or example.words) or (example.pair or "x").isspace():
            raise MinibertError(f"{example.where} is empty; give some text.")
        if number == 1 and not text.where and text.label is None and os.path.isfile(text.text):
            log.warning(f"Taking {quoted(text.text)} as a text, not as a file; {_FOR_A_FILE}.")
        yield example


def as_plain(texts: Iterable[str]) -> list[Example]:
    """Texts that are never taken for the names of files."""
    return [Example(text, where="A text") for text in texts]


def hold_out(
    task: Task, examples: Sequence[Example], seed: int
) -> tuple[list[Example], list[Example]]:
    """Set a tenth aside, with each class in proportion and no example's twin left behind."""
    group_of: Callable[[Example], Hashable] = (
        task.group if isinstance(task, BuiltInTask) else same_text
    )
    if isinstance(task, Retrieve):  # a passage that was trained on is easier to find
        group_of = attrgetter("pair")
    groups: dict[Hashable, Example] = {group_of(example): example for example in examples}
    strata = defaultdict(list)
    for group, example in groups.items():
        has_a_class = task.name == "classify" and not isinstance(example.label, list)
        strata[example.label if has_a_class else None].append(group)
    rng, held = generator(seed, "hold out"), set()
    for members in strata.values():
        held |= {members[i] for i in rng.permutation(len(members))[: (len(members) + 5) // 10]}
    if len(examples) < _FEWEST_TO_SPLIT:
        log.warning(
            f"{len(examples)} examples are too few to hold some out; give --dev for scores."
        )
        return list(examples), []
    dev = [example for example in examples if group_of(example) in held]
    if len(dev) < len(examples) / 20:
        cause = "each class has few texts"
        if len(groups) < 0.9 * len(examples):
            cause = f"they have only {len(groups):,} different texts, whose copies stay together"
        log.warning(
            f"Only {len(dev):,} of {len(examples):,} examples can be held out, since {cause}; give "
            "--dev for scores to rely on."
        )
    if not dev:
        return list(examples), []
    log.info(f"No dev set was given: holding out {len(dev):,} of {len(examples):,} examples.")
    return [example for example in examples if group_of(example) not in held], dev

"""Classes as people spell them: which labels an example has, and which labels a data set has."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from minibert.data.cells import as_list
from minibert.data.examples import Example, marked
from minibert.messages import MinibertError, log, quoted

NO_GOLD = ("-", "-1")  # how SNLI, MultiNLI and Hugging Face's data sets mark a missing label
SEPARATORS = re.compile(r"\s*[,;|]\s*|\b#\b")  # the last is doccano's
_TWO_NUMBERS = re.compile(r"\(-?[\d.]+, ?-?[\d.]+\)")  # two labels, or one class such as a range
_MAY_MEAN_MISSING = ("NA", "N/A", "n/a", "<NA>", "NaN", "nan", "NULL", "null", "\\N")


def with_list(example: Example) -> Example:
    """A list in place of a cell that spells one. About (0, 5), `labels_of` decides."""
    doubtful = _TWO_NUMBERS.fullmatch(str(example.label))
    return example if doubtful else replace(example, label=as_list(example.label))


def labels_of(examples: Sequence[Example]) -> list[list[str]]:
    """Each example's labels: one, unless they came in a list or as {label: 0 or 1}."""
    if any(isinstance(example.label, list) for example in examples):
        examples = [replace(e, label=as_list(e.label)) for e in examples]
    rows = [[" ".join(str(label).split()) for label in _listed(e)] for e in examples]
    found = {label for row in rows for label in row}
    if all(re.fullmatch(r"\[.+\]", x) for x in found) and ([] in rows or "," in "".join(found)):
        rows = [[x for cell in row for x in SEPARATORS.split(cell[1:-1])] for row in rows]  # [a, b]
    # A spreadsheet may save 1 as 1.0. But 100,000 is not 100, unless there is also a 0,000.
    three_places = any(re.fullmatch(r"0[.,]000", label) for row in rows for label in row)
    whole = re.compile(r"'?(-?\d+)([.,]0+)?" if three_places else r"'?(-?\d+)([.,](?!000$)0+)?")
    rows = [[m[1] if (m := whole.fullmatch(x)) else x for x in row] for row in rows]
    if _are_vectors(rows):
        return [[str(index) for index, mark in enumerate(row) if mark == "1"] for row in rows]
    return rows


def _listed(example: Example) -> Iterable[object]:
    label = example.label
    if isinstance(label, Mapping):
        return marked(label, example.where)
    if isinstance(label, np.ndarray):
        return label.ravel().tolist()
    if isinstance(label, list | tuple | set | frozenset):
        if any(isinstance(one, list | tuple | dict) for one in label):
            raise MinibertError(f"{example.where} has spans where labels should be; use `tag`.")
        return [one for one in label if one not in ("", None)]
    return [label]


def _are_vectors(rows: list[list[str]]) -> bool:
    """[0, 1, 1] on every row has a mark for each label. It does not list the labels 0 and 1."""
    widths = {len(row) for row in rows}
    return len(widths) == 1 and min(widths) > 1 and {x for row in rows for x in row} <= {"0", "1"}


def label_key(label: str) -> str:
    """What two spellings of one label share: "Good." and "good" are the same."""
    plain = unicodedata.normalize("NFKC", label).casefold()
    return plain.removeprefix("__label__").removesuffix(".")


def split_if_joined(rows: list[list[str]]) -> list[list[str]]:
    """A cell such as "food, price" has two labels if those also occur alone, and else one."""
    counts = Counter(label for row in rows for label in row)
    joined = {label: parts for label in counts if len(parts := SEPARATORS.split(label)) > 1}
    alone = {label_key(label) for label in counts.keys() - joined.keys()}
    known = sum(counts[label] for label in joined if {*map(label_key, joined[label])} <= alone)
    if known <= sum(counts[label] for label in joined) / 2:
        uses = Counter(part for label in counts for part in {*SEPARATORS.split(label)})
        shared = [x for x in joined if any(uses[p] > 1 and p[:1].isalpha() for p in joined[x])]
        if shared:
            log.warning(
                f"Counting {quoted(min(shared))} as one label; for several, write lists such as "
                f"{joined[min(shared)]}."
            )
        return rows
    if all(re.fullmatch(r"-?\d+,\d+", label) for label in joined):  # 2,5 may be two and a half
        log.warning(f"Counting {quoted(min(joined))} as one label; for two, write a list: [2, 5].")
        return rows
    log.warning(f"Counting {quoted(min(joined))} as several labels, since those also occur alone.")
    return [[part for label in row for part in joined.get(label, [label]) if part] for row in rows]


def warn_of_missing(examples: Sequence[Example], rows: list[list[str]]) -> None:
    """NA is how R writes a missing value, and also North America."""
    for word in _MAY_MEAN_MISSING:
        if having := [example for example, row in zip(examples, rows) if word in row]:
            log.warning(
                f"Counting {word} as a class, in {len(having):,} example(s) such as "
                f"{having[0].where}; if it means no label, remove those."
            )


def usual_spellings(labels: Iterable[str]) -> list[str]:
    """The commonest spelling of each label."""
    spellings: dict[str, str] = {}
    for label, _ in Counter(labels).most_common():
        if (usual := spellings.setdefault(label_key(label), label)) != label:
            log.warning(f"Counting the label {quoted(label)} as {quoted(usual)}.")
    return list(spellings.values())


def head_order(labels: Collection[str]) -> list[str]:
    """The order of a new head's outputs. Unfinished runs rely on it, so it may not change."""
    return sorted(labels, key=lambda x: (x.isdecimal() and len(x), x.casefold()))


def no_gold_mark(counts: Counter[str], pairs: bool) -> str | None:
    """The label that stands for none. It is rare, and is not the low end of a scale."""
    for mark in NO_GOLD:
        others = counts.keys() - {mark}
        if mark not in counts or len(others) < 2 or others & {"+", "--", "-2", "+1"}:
            continue
        is_sentiment = others == {"0", "1"} and not pairs
        if not is_sentiment and counts[mark] < (0.2 if pairs else 0.05) * counts.total():
            return mark
        if not is_sentiment or counts[mark] < 0.05 * counts.total():
            log.warning(f"Counting {mark} as a class; if it means no label, remove its rows.")
    return None

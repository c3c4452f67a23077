"""Read tagged text: CoNLL, or a table with a sentence a row, a word a row, or character spans."""

import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from minibert.data.cells import as_list
from minibert.data.columns import Columns, Roles, find_layout
from minibert.data.conll import read_conll
from minibert.data.examples import Example, rows_with_examples
from minibert.data.names import KNOWN_NAMES, TAGGING_NAMES, name_key
from minibert.data.spans import are_spans, from_spans
from minibert.data.tables import TABLE_SUFFIXES, Row, Table, open_table
from minibert.data.tag_schemes import is_entity_tag
from minibert.data.text_files import TextFile
from minibert.data.texts import read_examples
from minibert.data.unpacking import kind_of
from minibert.messages import MinibertError

_CONLL_SUFFIXES = (".conll", ".conllu", ".iob", ".iob2", ".bio", ".annotated")
_WORD_NAMES = TAGGING_NAMES["text"].split()
_SENTENCE_ID = re.compile(r"(sentence|sent|s)(id|idx|index|no|nr|num|number)|sentence|sent")
_DOCUMENT_ID = re.compile(r"(doc|document)(id|idx|index|no|nr|num|number)?")


def read_tagged(path: Path, columns: Columns, labelled: bool) -> Iterator[Example]:
    wanted = Roles(["text", "label"] if labelled else ["text"], names=TAGGING_NAMES, tags=True)
    if path.is_dir() and not labelled:
        return read_examples(path, columns, wanted)
    if kind_of(path) in set(TABLE_SUFFIXES) - {".tsv"}:
        known = {*KNOWN_NAMES, *" ".join(TAGGING_NAMES.values()).split()}
        return _read_table(open_table(path, columns, known), columns, wanted)
    file = TextFile(path, columns)
    lines = [line.strip() for _, line in itertools.islice(file, 200) if line.strip()]
    if not any(map(_names_words_and_sentences, lines[:20])):
        if kind_of(path) in _CONLL_SUFFIXES or _has_a_word_a_line(lines, labelled):
            return read_conll(file, columns, labelled)
        if not labelled and kind_of(path) != ".tsv":
            return map(_with_lists, read_examples(file, columns, wanted))
    return _read_table(open_table(file), columns, wanted)


def _names_words_and_sentences(line: str) -> bool:
    keys = [name_key(cell) for cell in re.split("[\t,;|]", line)]
    return any(map(_SENTENCE_ID.fullmatch, keys)) and bool({*keys} & {*_WORD_NAMES})


def _has_a_word_a_line(lines: list[str], labelled: bool) -> bool:
    """Or is it a table or a text, with a sentence on each line?"""
    several_words = sum("\t" in x and all(" " in c for c in x.split("\t")[-2:]) for x in lines)
    several_words += sum(bool(re.search(r"\]\t\[", line)) for line in lines)  # two lists
    tagged = sum(is_entity_tag(line.split()[-1]) for line in lines) > len(lines) / 2
    delimited = sum("\t" not in x and bool(re.search("[,;|]", x)) for x in lines) > len(lines) / 2
    return several_words <= len(lines) / 4 and (tagged or (labelled and not delimited))


def _read_table(table: Table, columns: Columns, wanted: Roles) -> Iterator[Example]:
    layout = find_layout(table, wanted, columns)
    rest = rows_with_examples(table, layout, wanted)
    first = list(itertools.islice(rest, 200))
    rows, sample = itertools.chain(first, rest), [_with_lists(example) for _, example in first]
    at, labelled = layout.roles["text"][0], "label" in wanted.needed
    labels = [example.label for example in sample]
    if labelled and (any(map(are_spans, labels)) or all(label == [] for label in labels)):
        yield from from_spans((_with_lists(example), row.values[at]) for row, example in rows)
    elif _are_words(sample, labelled) and (labelled or name_key(layout.names[at]) in _WORD_NAMES):
        spare = not layout.header and [0] not in layout.roles.values()
        yield from _sentences(rows, sample, labelled, unnamed=layout.names[:spare])
    else:
        yield from (_with_lists(example) for _, example in rows)


def _with_lists(example: Example) -> Example:
    words, label = as_list(example.text), as_list(example.label)
    if isinstance(label, str) and (bare := re.fullmatch(r"\[([^][]*[,\s][^][]*)\]", label)):
        label = re.findall(r"[^,\s]+", bare[1])
    if isinstance(label, list) and ("..." in label or ... in label):
        raise MinibertError(
            f"{example.where} holds a list that was cut short with '...'; save it as JSON Lines."
        )
    if isinstance(words, list) and words and all(isinstance(word, str) for word in words):
        example = replace(example, text=" ".join(words), words=words)
    return replace(example, label=label)


def _are_words(sample: list[Example], labelled: bool) -> bool:
    def is_one(cell: Any) -> bool:
        return isinstance(cell, str) and len(cell.split()) == 1

    words = sum(is_one(example.text) and not example.words for example in sample)
    return words > len(sample) / 2 and (not labelled or all(is_one(e.label) for e in sample))


def _sentences(
    rows: Iterable[tuple[Row, Example]], sample: list[Example], labelled: bool, unnamed: list[str]
) -> Iterator[Example]:
    """Join rows of one word. A sentence ends where its id changes, or else at an empty row.

    An `unnamed` column of numbers in runs may count sentences or documents: either ends a sentence.
    """
    names = list(sample[0].row)
    ids = [name for name in names if _SENTENCE_ID.fullmatch(name_key(name))]
    ids = ids or [name for name in names if name_key(name) == "id" and _in_runs(name, sample)]
    documents = [name for name in names if _DOCUMENT_ID.fullmatch(name_key(name))]
    numbers = [name for name in unnamed if all(str(e.row[name]).isdecimal() for e in sample)]
    documents += [name for name in numbers if _in_runs(name, sample)]
    current: dict[str, Any] = {}
    sentence: list[Example] = []
    ended = False
    for row, word in rows:
        now = {name: word.row[name] for name in ids + documents if word.row[name]}
        if sentence and (current | now != current or (row.after_blank and not ids)):
            yield _joined(sentence, ids + documents, labelled)
            sentence, ended = [], True
        current |= now
        sentence.append(word)
    if ended or ids or len(sentence) == 1:
        yield _joined(sentence, ids + documents, labelled)
    elif not labelled:
        yield from sentence
    else:
        raise MinibertError(
            f"{sample[0].where}: there is a word on each row, but nothing shows where a sentence "
            "ends; add a column called sentence_id, or an empty row after each sentence."
        )


def _in_runs(name: str, sample: list[Example]) -> bool:
    """A sentence's id stays the same from word to word, or is left out. A row's id does not."""
    same = sum(b.row[name] in ("", a.row[name]) for a, b in itertools.pairwise(sample))
    return same >= len(sample) / 3


def _joined(sentence: list[Example], ids: list[str], labelled: bool) -> Example:
    words, tags = [word.text for word in sentence], [word.label for word in sentence]
    text, first = " ".join(words), sentence[0]
    row = {name: first.row[name] for name in ids} | {"text": text}
    return Example(text, label=tags if labelled else None, words=words, where=first.where, row=row)

"""Read minimal pairs: a grammatical sentence, and one that differs a little and is not."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from minibert.data.columns import Columns, Roles, find_layout
from minibert.data.documents import visible_files
from minibert.data.examples import Example, rows_with_examples
from minibert.data.names import name_key, named_columns
from minibert.data.tables import TABLE_SUFFIXES, open_table
from minibert.data.unpacking import kind_of
from minibert.messages import MinibertError, listed

_NAMES = {
    "text": "sentencegood goodsentence good grammatical acceptable correct right",
    "pair": "sentencebad badsentence bad ungrammatical unacceptable incorrect wrong",
    "label": "uid paradigm phenomenon",
}
_ROLES = Roles(["text", "pair"], ["label"], _NAMES)


def read_pairs(path: Path, columns: Columns) -> Iterator[Example]:
    """From a table, or a folder of them. The text is the good sentence, and the pair the bad.

    The label is the paradigm, or else the file's name.
    """
    files = [path]
    if path.is_dir():
        files = [file for file in visible_files(path) if kind_of(file) in TABLE_SUFFIXES]
    if not files:
        raise MinibertError(f"{path} holds no table of sentence pairs; name a file.")
    for file in files:
        table = open_table(file, columns)
        layout = find_layout(table, _ROLES, columns)
        # With the two the wrong way round, a run would give one minus the score, and look fine.
        names = {role: layout.names[layout.roles[role][0]] for role in ("text", "pair")}
        given = named_columns(columns)
        if not any(r in given or name_key(x) in _NAMES[r].split() for r, x in names.items()):
            raise MinibertError(
                f"{file}: cannot tell which of {listed(names.values())} has the grammatical "
                "sentences; call the columns good and bad, or give that one as --text-column."
            )
        for _, example in rows_with_examples(table, layout, _ROLES):
            yield replace(example, label=str(example.label or file.name.partition(".")[0]))


def read_blimp(path: Path) -> Iterator[Example]:
    """One of the published files, whose layout is known."""
    for number, row in enumerate(map(json.loads, path.read_bytes().splitlines()), 1):
        good, bad, paradigm = (row[key] for key in ("sentence_good", "sentence_bad", "UID"))
        yield Example(good, bad, paradigm, where=f"{path}, line {number}")

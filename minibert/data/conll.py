"""Read tagged sentences: a word a line, and a blank line after each sentence."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from minibert.data.columns import USUAL_NAMES, Columns
from minibert.data.examples import Example
from minibert.data.tables import JSON_SUFFIXES
from minibert.data.text_files import TextFile
from minibert.messages import MinibertError, log

_SUFFIXES = (".conll", ".conllu", ".iob", ".iob2", ".bio", ".annotated")
ENTITY_TAG = re.compile(r"O|[BIESLU]-.+")
_NOT_A_WORD = re.compile(r"\d+[-.]\d+")  # CoNLL-U's multi-word ranges and empty nodes
_NAMES = {
    "word",
    "words",
    "token",
    "tokens",
    "form",
    "tag",
    "ner",
    "pos",
    *USUAL_NAMES["label"].split(),
}

Line = tuple[int, list[str]]


def read_conll(path: Path, columns: Columns, labelled: bool) -> Iterator[Example]:
    """CoNLL, CoNLL-U and their relatives. `columns` may number the "text" and "label" columns."""
    file = TextFile(path)
    sample = [line for sentence in itertools.islice(_sentences(file), 100) for line in sentence]
    if not sample:
        raise MinibertError(f"{path} is empty.")
    width = Counter(len(cells) for _, cells in sample).most_common(1)[0][0]
    rows = [cells for _, cells in sample if len(cells) == width]
    numbered = width > 2 and all(re.fullmatch(r"[\d.-]+", cells[0]) for cells in rows)
    entity = [i for i in range(1, width) if all(ENTITY_TAG.fullmatch(row[i]) for row in rows)]
    usual_tag = entity[-1] if entity else 3 if numbered and width == 10 else width - 1
    word_at = _column(columns, "text", int(numbered), width)
    tag_at = _column(columns, "label", usual_tag, width)
    for sentence in _sentences(file):
        for number, cells in sentence:
            if len(cells) != width or (labelled and width < 2) or not cells[tag_at]:
                raise MinibertError(
                    f"{path}, line {number} has {sum(map(bool, cells))} column(s) where a word and "
                    f"its tag need {max(width, 2)}; a blank line ends a sentence."
                )
        kept = [cells for _, cells in sentence if not (numbered and _NOT_A_WORD.match(cells[0]))]
        words, tags = [cells[word_at] for cells in kept], [cells[tag_at] for cells in kept]
        text, where = " ".join(words), f"{path}, line {sentence[0][0]}"
        yield Example(text, label=tags, words=words, where=where, row={"text": text})


def looks_like_conll(path: Path, labelled: bool) -> bool:
    """Or is it a table or a text, with a sentence on each line?"""
    if path.suffix.lower() in (".csv", ".xlsx", *JSON_SUFFIXES):
        return False
    if path.suffix.lower() in _SUFFIXES:
        return True
    lines = [line.strip() for _, line in itertools.islice(TextFile(path), 200) if line.strip()]
    several_words = sum("\t" in x and all(" " in c for c in x.split("\t")[-2:]) for x in lines)
    tagged = sum(bool(ENTITY_TAG.fullmatch(line.split()[-1])) for line in lines)
    return several_words <= len(lines) / 4 and (labelled or tagged > len(lines) / 2)


def _column(columns: Columns, role: str, default: int, width: int) -> int:
    number = str(columns.get(role, default + 1))
    if not number.isdecimal() or not 1 <= int(number) <= width:
        raise MinibertError(f"In this CoNLL file, --{role}-column is a number from 1 to {width}.")
    return int(number) - 1


def _sentences(file: TextFile) -> Iterator[list[Line]]:
    sentence: list[Line] = []
    first, has_tabs = True, any("\t" in line.strip() for _, line in itertools.islice(file, 200))
    for number, line in itertools.chain(file, [(0, "")]):
        tabbed = "\t" in line.strip(" ")
        cells = line.rstrip("\t ").split("\t") if tabbed else re.findall("[^ ]+", line)
        cells = [cell.strip(" ") for cell in cells]
        # A hashtag is a word, and so is the "#" of "# SYM", where spaces separate the columns.
        comment = line.startswith("# ") and (" = " in line or (has_tabs and not tabbed))
        if not line.strip() or cells[0] == "-DOCSTART-":
            if sentence:
                yield sentence
            sentence = []
        elif comment:
            continue
        elif first and len(cells) > 1 and {cell.lower() for cell in cells} <= _NAMES:
            log.info(f"{file.path}, line {number}: taking this for a header.")
        else:
            sentence.append((number, cells))
            first = False

"""Read tagged sentences: a word a line, and a blank line after each sentence."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator

from minibert.data.examples import Example
from minibert.data.names import TAGGING_NAMES, USUAL_NAMES, Columns, name_key
from minibert.data.tag_schemes import are_entity_tags, is_entity_tag
from minibert.data.text_files import TextFile
from minibert.messages import MinibertError, log, quoted

_NOT_A_WORD = re.compile(r"\d+[-.]\d+")  # CoNLL-U's multi-word ranges and empty nodes
_NAMES = {"pos", "chunk", "id", *" ".join([*TAGGING_NAMES.values(), USUAL_NAMES["label"]]).split()}

Line = tuple[int, list[str]]


def read_conll(file: TextFile, columns: Columns, labelled: bool) -> Iterator[Example]:
    """CoNLL, CoNLL-U and their relatives. `columns` may number the "text" and "label" columns."""
    path, start = file.path, _after_header(file)
    sample = [line for some in itertools.islice(_sentences(file, start), 100) for line in some]
    if not sample:
        raise MinibertError(f"{path} is empty.")
    width = Counter(len(cells) for _, cells in sample).most_common(1)[0][0]
    rows = [cells for _, cells in sample if len(cells) == width]
    numbered = width > 2 and all(re.fullmatch(r"[\d.-]+", cells[0]) for cells in rows)
    entity = [i for i in range(1, width) if all(is_entity_tag(row[i]) for row in rows)]
    usual_tag = entity[-1] if entity else 3 if numbered and width == 10 else width - 1
    word_at = _column(columns, "text", int(numbered), width)
    tag_at = _column(columns, "label", usual_tag, width)
    if width > 1 and _is_title(first := next(_sentences(file, start)), rows, tag_at):
        raise MinibertError(
            f"{path}, line {first[0][0]} looks like a title, since {quoted(rows[0][tag_at])} is "
            "like no other tag; remove the line, or move it down if it is a sentence."
        )
    sentences = _sentences(file, start)
    # The number in front is a word's place, unless it repeats: then it is its sentence's.
    if numbered and sum(a[0] == b[0] for a, b in itertools.pairwise(rows)) >= len(rows) / 2:
        runs = (itertools.groupby(some, key=lambda line: line[1][0]) for some in sentences)
        sentences = (list(lines) for run in runs for _, lines in run)
    elif len(sample) > 500 and sample[-1][0] - sample[0][0] < len(sample):
        log.warning(f"{path} is read as one long sentence; put a blank line after each.")
    for sentence in sentences:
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


def _after_header(file: TextFile) -> int:
    """The number of the line that names the columns, perhaps under a title; or 0."""
    filled = ((n, line) for n, line in file if line.strip() and not line.startswith("# "))
    lines = list(itertools.islice(filled, 5))
    for at, (number, line) in enumerate(lines):
        keys = [name_key(cell) for cell in line.strip().split("\t" if "\t" in line else None)]
        names_words = not at or {*keys} & {*TAGGING_NAMES["text"].split()}
        if len(keys) > 1 and {*keys} <= _NAMES and names_words:
            for above, title in lines[:at]:
                log.warning(f"{file.path}, line {above}: taking {quoted(title)} for a title.")
            log.info(f"{file.path}, line {number}: taking this for a header.")
            return number
        if len(keys) > 1 and is_entity_tag(line.split()[-1]):
            break
    return 0


def _is_title(first: list[Line], rows: list[list[str]], tag_at: int) -> bool:
    """Is the first sentence one line, whose tag lacks the scheme or the capitals of the rest?"""
    tag, *others = [row[tag_at] for row in rows]
    if len(first) > 1 or first[0][1] != rows[0] or not others:
        return False
    if are_entity_tags(others) and not are_entity_tags([tag, *others]):
        return tag not in others
    return tag != tag.upper() and not is_entity_tag(tag) and "".join({*others} - {"O"}).isupper()


def _column(columns: Columns, role: str, default: int, width: int) -> int:
    number = str(columns.get(role, default + 1))
    if not number.isdecimal() or not 1 <= int(number) <= width:
        raise MinibertError(f"In this CoNLL file, --{role}-column is a number from 1 to {width}.")
    return int(number) - 1


def _sentences(file: TextFile, start: int) -> Iterator[list[Line]]:
    sentence: list[Line] = []
    has_tabs = any("\t" in line.strip() for _, line in itertools.islice(file, 200))
    for number, line in itertools.chain(itertools.islice(file, start, None), [(0, "")]):
        tabbed = "\t" in line.strip(" ")
        cells = line.rstrip("\t ").split("\t") if tabbed else re.findall("[^ ]+", line)
        cells = [cell.strip(" ") for cell in cells]
        # A hashtag is a word, and so is the "#" of "# SYM", where spaces separate the columns.
        comment = line.startswith("# ") and (" = " in line or (has_tabs and not tabbed))
        if not line.strip() or cells[0] == "-DOCSTART-":
            if sentence:
                yield sentence
            sentence = []
        elif not comment:
            sentence.append((number, cells))

"""Data for retrieval: pairs to learn from, and collections with judgements to be scored on."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

from minibert.data.columns import Columns, Roles
from minibert.data.examples import Example, table_examples
from minibert.data.squad import squad_articles, squad_examples
from minibert.data.tables import open_table
from minibert.data.text_files import TextFile, parse_json
from minibert.messages import MinibertError, listed, log, quoted

_NAMES = {
    "text": "query question anchor",
    "pair": "positive passage context document answer",
    "choices": "negative negatives hardnegative hardnegatives",
}
_JUDGED = "query-id", "corpus-id", "score"
_GRADE = re.compile(r"-?\d{1,9}(\.\d+)?([eE][+-]?\d{1,2})?")


class Collection(NamedTuple):
    passages: dict[str, str]  # by id
    queries: list[tuple[str, dict[str, float]]]  # each with the grades of its relevant passages


def read_pairs(path: Path, columns: Columns) -> Iterator[Example]:
    """From a table, or SQuAD's JSON without the questions that have no answer."""
    if is_beir(path):
        raise MinibertError(
            f"{path} is a collection, for `evaluate`; here, give a table of queries and passages."
        )
    source, articles = squad_articles(path, columns)
    if articles is not None:
        return (replace(e, label=None) for e in squad_examples(path, articles, True) if e.label)
    wanted = Roles(["text", "pair"], ["choices"], _NAMES)
    return map(_with_negatives, table_examples(open_table(source, columns), columns, wanted))


def _with_negatives(example: Example) -> Example:
    """A row may have fewer than the table has columns for."""
    cells = [example.choices] if isinstance(example.choices, str) else example.choices
    return replace(example, choices=[cell for cell in cells if cell != ""])


def collection_of(examples: Iterable[Example]) -> Collection:
    """Each query is to find its own passages among all of them, negatives included."""
    passages, relevant = dict[str, str](), defaultdict[str, dict[str, float]](dict)
    for example in examples:
        passages |= {text: text for text in (example.pair or "", *example.choices)}
        relevant[example.text][example.pair or ""] = 1
    return Collection(passages, list(relevant.items()))


def is_beir(path: Path) -> bool:
    return any((path / name).exists() for name in ("corpus.jsonl", "queries.jsonl", "qrels"))


def read_beir(folder: Path, split: str | None, columns: Columns) -> Collection:
    """corpus.jsonl, queries.jsonl and qrels/SPLIT.tsv. The split is test, or else dev."""
    splits = {file.stem: file for file in sorted((folder / "qrels").glob("*.tsv"))}
    split = split or ("dev" if "dev" in splits and "test" not in splits else "test")
    if split not in splits:
        raise MinibertError(
            f"{folder} has no qrels/{split}.tsv; add it, or give as --split one of those that it "
            f"has: {listed(splits) or 'none'}."
        )
    passages, queries = (
        _by_id(TextFile(folder / f"{name}.jsonl", columns)) for name in ("corpus", "queries")
    )
    return _judged(passages, queries, TextFile(splits[split], columns))


def read_cranfield(documents: Path, questions: Path, judgements: Path) -> Collection:
    """An abstract's text begins with its title. The judgements number the queries by position."""
    docs = ElementTree.fromstring(b"<all>" + documents.read_bytes() + b"</all>")
    passages = {doc.findtext("docno", "").strip(): _line(doc.findtext("text", "")) for doc in docs}
    tops = enumerate(ElementTree.parse(questions).getroot(), 1)
    queries = {str(number): _line(top.findtext("title", "")) for number, top in tops}
    return _judged(passages, queries, TextFile(judgements))


def _line(text: str) -> str:
    return " ".join(text.split())


def _by_id(file: TextFile) -> dict[str, str]:
    texts: dict[str, str] = {}
    for number, line in ((number, line) for number, line in file if line.strip()):
        where = f"{file.path}, line {number}"
        record: Any = parse_json(line, file.path, number)
        is_whole = (
            isinstance(record, dict) and isinstance(record.get("text"), str) and "_id" in record
        )
        if not is_whole:
            raise MinibertError(f'{where} must have an "_id" and a "text", as in BEIR.')
        if (key := str(record["_id"]).strip()) in texts:
            raise MinibertError(f"{where} repeats the _id {quoted(key)}; give each its own.")
        texts[key] = f"{record.get('title') or ''} {record['text']}".strip()
    return texts


def _judgements(file: TextFile) -> Iterator[tuple[int, str, str, float]]:
    """Each line's number, query, passage and grade.

    BEIR's header says where they are. Without it they come in that order, and TREC's files have
    one more cell, the second.
    """
    header: list[str] = []
    for index, (number, line) in enumerate((n, line) for n, line in file if line.strip()):
        cells = [x.strip().strip('"') for x in line.rstrip().split("\t" if "\t" in line else None)]
        if index == 0 and not _GRADE.fullmatch(cells[-1]):
            header = [re.sub("[_ ]", "-", cell.lower()) for cell in cells]
            continue
        if set(_JUDGED) <= set(header):
            cells = [dict(zip(header, cells)).get(name, "") for name in _JUDGED]
        if len(cells) not in (3, 4) or not _GRADE.fullmatch(cells[-1]):
            raise MinibertError(
                f"{file.path}, line {number} must have a query-id, a corpus-id and a score, with "
                "tabs between them."
            )
        yield number, cells[0], cells[-2], float(cells[-1])


def _judged(passages: dict[str, str], queries: dict[str, str], file: TextFile) -> Collection:
    relevant = defaultdict[str, dict[str, float]](dict)
    for number, query, passage, grade in _judgements(file):
        if not queries.get(query):
            raise MinibertError(
                f"{file.path}, line {number} is for the query {quoted(query)}, which has no "
                "text in the queries; add it there, or remove the line."
            )
        if grade > 0:
            relevant[query][passage] = grade
    lost = {key for grades in relevant.values() for key in grades if key not in passages}
    if not any(passages.get(key) for grades in relevant.values() for key in grades):
        raise MinibertError(f"{file.path} marks none of the corpus's passages as relevant.")
    if lost:
        log.warning(f"The corpus lacks {listed(sorted(lost), 3)}, which count as never found.")
    with_text = {key: text for key, text in passages.items() if text}  # nor can an empty one be
    return Collection(with_text, [(queries[key], grades) for key, grades in relevant.items()])

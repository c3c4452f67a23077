"""Read questions and answers: SQuAD's JSON, or a table with a question on each row."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from minibert.data.cells import as_dict, as_list
from minibert.data.columns import Columns, Roles
from minibert.data.examples import Example, table_examples
from minibert.data.tables import is_json_lines, open_table
from minibert.data.text_files import LONGEST_LINE, TextFile, too_long
from minibert.data.unpacking import kind_of
from minibert.messages import MinibertError, quoted


def squad_articles(path: Path, columns: Columns) -> tuple[Path | TextFile, list[Any] | None]:
    """The file, to open as a table; and its articles, if it is in SQuAD's format."""
    file = TextFile(path, columns) if kind_of(path) == ".json" else None
    if file and not is_json_lines(file):
        document = file.json()
        articles = document.get("data") if isinstance(document, dict) else document
        if isinstance(articles, list) and any(
            type(a) is dict and "paragraphs" in a for a in articles
        ):
            return file, articles
    return file or path, None


def read_questions(path: Path, columns: Columns, labelled: bool) -> Iterator[Example]:
    source, articles = squad_articles(path, columns)
    if articles is not None:
        return squad_examples(path, articles, labelled)
    # An empty answer marks a question that has none, so the label is not a "needed" cell.
    table = open_table(source, columns)
    examples = table_examples(table, columns, Roles(["text", "pair"], ["label"]))
    return (replace(e, label=_answers(e.label, e)) if labelled else e for e in examples)


def squad_examples(path: Path, articles: list[Any], labelled: bool) -> Iterator[Example]:
    where = str(path)
    try:
        for number, article in enumerate(articles, 1):
            where = f"{path}, article {number}"
            for paragraph in article["paragraphs"]:
                for entry in paragraph["qas"]:
                    where = f"{path}, article {number}, question {entry.get('id', '')}".rstrip()
                    question, passage = entry["question"].strip(), paragraph["context"] + ""
                    if len(question) + len(passage) > LONGEST_LINE:
                        raise too_long(where)
                    row = {"id": entry.get("id", ""), "title": article.get("title", "")}
                    row |= {"question": question, "context": passage}
                    example = Example(question, passage, where=where, row=row)
                    if labelled:
                        answers = [] if entry.get("is_impossible") else entry["answers"]
                        example = replace(example, label=_answers(answers, example))
                    yield example
    except KeyError as error:
        raise MinibertError(f"{where} lacks the key {error} of SQuAD's format.") from None
    except (TypeError, AttributeError):
        raise MinibertError(f"{where} does not follow SQuAD's format.") from None


def _answers(cell: Any, example: Example) -> list[tuple[str, int]]:
    """Accept a text, SQuAD's list of objects, or Hugging Face's object of lists."""
    if cell is None:
        raise MinibertError(f"{example.where}: no column holds the answer; see --label-column.")
    if isinstance(cell, str) and cell not in (example.pair or ""):
        cell = as_list(as_dict(cell))
    if isinstance(cell, str) and cell and (start := example.row.get("answer_start")):
        if not (whole := re.fullmatch(r"([-+]?\d{1,18})([.,]0+)?", str(start))):  # pandas has 19.0
            raise MinibertError(
                f"{example.where} has {quoted(start)} for answer_start; give a whole number or "
                "nothing, and leave the answer empty if there is none."
            )
        return [(cell, int(whole[1]))]
    try:
        if isinstance(cell, dict):
            return list(zip(cell["text"], map(int, cell["answer_start"]), strict=True))
        return [
            (answer["text"], int(answer.get("answer_start", -1)))
            if isinstance(answer, dict)
            else (str(answer), -1)
            for answer in (cell if isinstance(cell, list) else [cell] if cell else [])
        ]
    except (KeyError, TypeError, ValueError, OverflowError):
        raise MinibertError(f"{example.where}: cannot read the answers {quoted(cell)}.") from None

"""Split CSV and TSV files into cells, finding the delimiter and the quoting."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterator

from minibert.data.text_files import LONGEST_LINE, TextFile
from minibert.data.unpacking import kind_of
from minibert.messages import MinibertError

_QUOTED = re.compile(r'"(?:[^"]|"")*"')
_DELIMITER_LINE = re.compile(r'"?sep=(.)"?')  # Excel's way of naming the delimiter
_MARKDOWN_RULE = re.compile(r"[ :]*-[-: ]+")
R_HEADER = re.compile(r'"[^"]*"( "[^"]*")+')  # R's write.table puts spaces between the cells


class Delimited:
    """Iterate over it for (line number, cells)."""

    def __init__(self, file: TextFile) -> None:
        self.file = file
        self.delimiter = self._find_delimiter()
        self._row_a_line, self._unquote = False, False
        if self.delimiter == "\t":
            self._find_tsv_quoting()

    def __iter__(self) -> Iterator[tuple[int, list[str]]]:
        rows = self._split_lines() if self._row_a_line else self._parse_csv()
        if self.delimiter == "|":
            rows = (row for row in rows if not _MARKDOWN_RULE.fullmatch("".join(row[1])))
        return (row for row in rows if row[0] > 1 or not self._names_delimiter)

    def _find_delimiter(self) -> str:
        lines = list(itertools.islice((line for _, line in self.file if line.strip()), 100))
        named = _DELIMITER_LINE.fullmatch(lines[0]) if lines else None
        self._names_delimiter = named is not None
        if named:
            return named[1]
        if lines and R_HEADER.fullmatch(lines[0]):
            return " "
        lines = _QUOTED.sub("", "\n".join(lines)).split("\n") if len(lines) > 1 else lines

        def regularity(delimiter: str) -> float:
            counts = Counter(line.count(delimiter) for line in lines if delimiter in line)
            return max(counts.values(), default=0) / max(len(lines), 1)

        # Prose is full of commas but has no tabs, so tabs win even when they are less regular.
        tsv = kind_of(self.file.path) == ".tsv"
        if regularity("\t") > (0 if tsv else 0.5):
            return "\t"
        best = max(";,|", key=regularity)
        return best if regularity(best) > (0.8 if tsv else 0.5) else "\t" if tsv else ","

    def _find_tsv_quoting(self) -> None:
        """To GLUE a quote is text; to a spreadsheet it wraps a cell. A wrong guess loses rows."""
        widths: Counter[int] = Counter()
        wrapped = True
        for _, line in self.file:
            if line.strip():
                cells = [cell.strip() for cell in line.split("\t")]
                wrapped &= all(_QUOTED.fullmatch(cell) for cell in cells if cell.startswith('"'))
                widths[len(cells)] += 1
        self._row_a_line, self._unquote = True, wrapped
        if not wrapped and len(widths) > 1:  # a spreadsheet's cell may hold a line break or a tab
            try:
                cells_read = (cell for _, cells in self._parse_csv() for cell in cells)
                self._row_a_line = any("\t" in cell and "\n" in cell for cell in cells_read)
            except MinibertError:
                self._row_a_line = True

    def _split_lines(self) -> Iterator[tuple[int, list[str]]]:
        for number, line in self.file:
            cells = line.split("\t")
            if self._unquote:
                cells = [
                    c.strip()[1:-1].replace('""', '"') if c.lstrip().startswith('"') else c
                    for c in cells
                ]
            yield number, cells

    def _parse_csv(self) -> Iterator[tuple[int, list[str]]]:
        csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
        start = 1  # the line on which the next row begins
        # The csv module allows spaces before an opening quote, but not after a closing one.
        padding = re.compile(rf'("(?:[^"]|"")*")(?: +(?={re.escape(self.delimiter)}|$))?')
        padded = (
            (padding.sub(r"\1", line) if n == start and line.count('"') % 2 == 0 else line) + "\n"
            for n, line in self.file
        )
        lines, again = itertools.tee(padded)
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                source = list(itertools.islice(again, reader.line_num + 1 - start))
                yield start, self._with_leading_spaces(cells, source)
                start = reader.line_num + 1
        except csv.Error as error:
            raise MinibertError(
                f"{self.file.path}, line {start} has a stray or unclosed quote ({error}); put the "
                "whole cell in quotes, and double those inside it."
            ) from None

    def _with_leading_spaces(self, cells: list[str], lines: list[str]) -> list[str]:
        """A span's offsets count them, and one after a comma shows that the comma was prose."""
        spaced = next(csv.reader(lines, delimiter=self.delimiter))
        same = [cell.lstrip(" ") for cell in spaced] == [cell.lstrip(" ") for cell in cells]
        return spaced if same else cells

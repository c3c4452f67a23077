"""The named corpora's own formats, read as plain text: a paragraph a line, a document a block."""

import itertools
import re
from collections.abc import Iterator

from minibert.data.text_files import TextFile

_MARKUP = re.compile(r"</?[A-Za-z][^<>]*>|\b(?:formula|codice)_\d+")  # left by the extractor
_CHAPTER = re.compile(r"(?:CHAPTER|Chapter) [\dIVXLC]+\.?|PRELUDE|FINALE\.")
_PART = re.compile(r"(?:BOOK|PART) [A-Z]+\b.*|(?:FIRST|SECOND) EPILOGUE.*")
_END_OF_BOOK = re.compile(r"End of [Tt]he Project Gutenberg")


class Articles(TextFile):
    """WikiExtractor's output: `<doc ...>`, the title, the paragraphs, and `</doc>`."""

    def __iter__(self) -> Iterator[tuple[int, str]]:
        lines = super().__iter__()
        for number, line in lines:
            if line.startswith("<doc "):
                next(lines)  # the title, which is no sentence
                yield number, ""
            elif text := _MARKUP.sub("", line).strip():
                yield number, text


class Chapters(TextFile):
    """A book from Project Gutenberg, without its front matter, headings and licence."""

    def __iter__(self) -> Iterator[tuple[int, str]]:
        in_a_chapter = False
        for is_text, group in itertools.groupby(super().__iter__(), lambda x: bool(x[1].strip())):
            numbers, wrapped = zip(*group)
            paragraph = " ".join(line.strip() for line in wrapped).replace("_", "")  # _italics_
            if _END_OF_BOOK.match(paragraph):
                return
            if _CHAPTER.fullmatch(paragraph):
                in_a_chapter = True
                yield numbers[0], ""
            elif is_text and in_a_chapter and not _PART.fullmatch(paragraph):
                yield numbers[0], paragraph


FORMATS = {"wikiextractor": Articles, "gutenberg": Chapters}

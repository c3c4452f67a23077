"""Find where sentences end in ordinary prose, by rule of thumb.

A wrong cut costs pretraining little: to BERT, a "sentence" is any span of text (section 3).
"""

import re

_CLOSERS = "\"'”’)\\]」』）"
_END = re.compile(rf"[.!?][{_CLOSERS}]*\s+(?=\S)|[。！？]+[{_CLOSERS}]*\s*")
_ABBREVIATION = re.compile(r"(?<!\w)(?:[A-Z]|Mrs?|Ms|Dr|Prof|St|Fig|No|vs|cf|e\.g|i\.e)\.$")
_FINISHED = re.compile(rf"[.!?。！？][{_CLOSERS}\s]*$")


def split_sentences(text: str) -> list[str]:
    sentences, start = [], 0
    for end in _END.finditer(text):
        stop = end.start()
        abbreviated = _ABBREVIATION.search(text, max(stop - 5, 0), stop + 1)
        # "etc. and so on" goes on, but "the end . and then" is text that has been lower-cased.
        goes_on = text[stop] in ".!?" and text[end.end()].islower() and not text[stop - 1].isspace()
        if not abbreviated and not goes_on:
            sentences.append(text[start : end.end()].strip())
            start = end.end()
    return [sentence for sentence in (*sentences, text[start:].strip()) if sentence]


def ends_sentence(text: str) -> bool:
    return _FINISHED.search(text[-20:]) is not None

"""The names and phrases that `pretrain --spans` hides whole: from a list, or from a tagger."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeAlias

import numpy as np

from minibert.architectures.model import Model
from minibert.checkpoints.folders import as_model
from minibert.data.corpus import Corpus
from minibert.data.examples import Example
from minibert.data.files import PathLike
from minibert.data.text_files import TextFile
from minibert.messages import MinibertError, log, quoted
from minibert.pretraining.phrases import Phrases, bound
from minibert.randomness import generator
from minibert.text.internals import continuations
from minibert.text.tokenizer import Tokenizer
from minibert.workflows.inference import predictions
from minibert.workflows.tasks.task import Task

Spans: TypeAlias = PathLike | Model | Iterable[str]
_LONGEST = 32  # tokens in a phrase
_SAMPLE = 2000  # passages in which to look for the phrases


def phrase_texts(
    spans: Spans, sentences: Callable[[], Iterator[tuple[int, str]]], encoding: str | None
) -> set[str]:
    """A file has a phrase a line. Any other name is a tagger's, which reads the whole corpus."""
    if isinstance(spans, str | os.PathLike):
        path = Path(spans).expanduser()
        if path.is_file() or (path.suffix in (".txt", ".csv", ".tsv") and not path.exists()):
            return _listed(TextFile(path, {"encoding": encoding} if encoding else {}))
        spans = as_model(spans)
    if isinstance(spans, Model):
        return _tagged(spans, (text for _, text in sentences()))
    texts = list(spans) if isinstance(spans, Iterable) else [spans]
    if not all(isinstance(text, str) for text in texts):
        raise MinibertError("Give `spans` as a list of texts, a file of them, or a tagger.")
    return set(texts)


def phrases_in(texts: Iterable[str], tokenizer: Tokenizer, corpus: Corpus) -> Phrases:
    """As token ids. It says how much of the corpus they bind, since a wrong list binds nothing."""
    spelled = {tuple(piece.id for piece in tokenizer.pieces(f" {x.strip()}")) for x in texts}
    known = {ids for ids in spelled if len(ids) > 1 and tokenizer.unknown_id not in ids}
    if too_long := sum(len(ids) > _LONGEST for ids in known):
        log.warning(f"Leaving out {too_long:,} span(s) of more than {_LONGEST} tokens.")
    kept = frozenset(ids for ids in known if len(ids) <= _LONGEST)
    phrases = Phrases(kept, max(map(len, kept), default=0))
    continues = np.array(continuations(tokenizer))
    some = [corpus.passage(i)[0] for i in generator(0, "spans").permutation(len(corpus))[:_SAMPLE]]
    joins = sum(int((bound(ids, continues, phrases) & ~continues[ids]).sum()) for ids in some)
    if joins:
        share = joins / sum(map(len, some))
        log.info(f"{len(kept):,} spans bind {share:.1%} of the tokens to the word before them.")
    else:
        log.warning(
            "No span of several words was found in the corpus, so this is whole-word masking; "
            "--spans takes a name or a phrase a line, and nothing else."
        )
    return phrases


def _listed(file: TextFile) -> set[str]:
    lines = [(number, line.strip()) for number, line in file]
    for number, line in lines:
        if "\t" in line:
            raise MinibertError(
                f"{file.path}, line {number} has columns, in {quoted(line)}; give a name or a "
                "phrase a line, and nothing else."
            )
    if not (texts := {line for _, line in lines if line}):
        raise MinibertError(f"{file.path} is empty.")
    return texts


def _tagged(tagger: Model, sentences: Iterable[str]) -> set[str]:
    problem = "The model for --spans must tag names, as dslim/bert-base-NER does; choose another."
    if tagger.purpose.task != "tag":
        raise MinibertError(problem)
    found: set[str] = set()
    for _, guess in predictions(tagger, Task.of(tagger), map(Example, sentences)):
        if "entities" not in guess:
            raise MinibertError(problem)
        found |= {entity["text"] for entity in guess["entities"]}
    return found

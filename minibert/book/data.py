"""A chapter's data: the real set where it can be had, and otherwise a stand-in, with a notice."""

import itertools

from minibert.data.datasets import catalogue, find_data
from minibert.data.documents import sentences, text_files
from minibert.data.examples import Example
from minibert.demo import prose
from minibert.messages import MinibertError, listed
from minibert.randomness import generator
from minibert.workflows.corpora import corpus_files
from minibert.workflows.examples import read_data
from minibert.workflows.tasks.task import TASKS

_NOTICE = (
    "{name} could not be had (`minibert download {name}` says why), so this run uses {other}. "
    "The code works the same, but the numbers will not be those that the text describes."
)


def examples(name: str, count: int | None = None) -> tuple[list[Example], list[Example]]:
    """A named set's training examples, shuffled and at most `count` of them, and its dev set."""
    labelled = [key for key, entry in catalogue().items() if entry["task"] in TASKS]
    if name not in labelled:
        raise MinibertError(
            f"There is no labelled data set {name!r}; there are {listed(labelled)}."
        )
    task, credit = catalogue()[name]["task"], catalogue()[name]["credit"]
    try:
        train, dev = (list(read_data(task, name, split)) for split in ("train", "dev"))
        print(f"{name}: {len(train):,} training and {len(dev):,} dev examples. Credit: {credit}.")
    except MinibertError:
        train, dev = (list(read_data(task, "sample", split)) for split in ("train", "dev"))
        print(_NOTICE.format(name=name, other=f"{len(train)} bundled, model-written examples"))
    return [train[index] for index in generator(0, "book").permutation(len(train))[:count]], dev


def documents(name: str = "wikitext2") -> list[list[str]]:
    """A named corpus, as a list of sentences for each document. Its stand-in is Python's docs."""
    corpora = [key for key, entry in catalogue().items() if entry["task"] == "pretrain"]
    if name not in corpora:
        raise MinibertError(f"There is no corpus {name!r}; there are {listed(corpora)}.")
    try:
        files = corpus_files(name)
        if name == "wikitext2":
            files += text_files([find_data(name, "pretrain", "dev").path])
    except MinibertError:
        print(_NOTICE.format(name=name, other="the documentation that ships with Python"))
        return prose.documents()
    found = [
        # WikiText marks headings with "=", and writes "1,000" as "1 @,@ 000".
        [text.replace(" @", "").replace("@ ", "") for _, text in group if not text.startswith("=")]
        for _, group in itertools.groupby(sentences(files), key=lambda entry: entry[0])
    ]
    found = [document for document in found if document]
    unit = "chapters" if name == "books" else "articles"
    print(f"{name}: {len(found):,} {unit}. Credit: {catalogue()[name]['credit']}.")
    return found

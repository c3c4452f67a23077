"""Tags as people spell them, brought into the scheme and the spelling of a model's labels."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from minibert.data.examples import Example
from minibert.data.tag_schemes import are_entity_tags, is_entity_tag
from minibert.messages import MinibertError, listed, log, quoted
from minibert.workflows.tasks.entities import to_iob2

_IOB = re.compile(r"O|[BI]-.+")
# A model learns these as IOB2, and other schemes as they are. Unfinished runs rely on which.
_LEARNED_AS_IOB2 = re.compile(r"O|[BIESLU]-.+")


def tags_to_learn(examples: Sequence[Example]) -> list[str]:
    examples = _as_lists(examples)
    if len(examples) > 5 and all(len(example.words) == 1 for example in examples):
        log.warning("Every sentence has one word; in a file, a blank line ends a sentence.")
    counts = Counter(tag for example in examples for tag in example.label)
    if are_entity_tags(counts):
        usual = {tag.casefold(): tag for tag, _ in reversed(counts.most_common())}
        for tag in counts.keys() - {*usual.values()}:
            log.warning(f"Counting the tag {quoted(tag)} as {quoted(usual[tag.casefold()])}.")
        examples = _respelled(examples, usual.values())
    else:
        _say_why_there_is_no_f1(counts)
    if all(map(_LEARNED_AS_IOB2.fullmatch, tags_in(examples))):
        examples = _in_iob2(examples)
    return sorted(tags_in(examples))


def as_the_model_has_them(examples: Sequence[Example], labels: Collection[str]) -> list[Example]:
    """A list of words and a list of as many tags."""
    examples = _as_lists(examples)
    if not (are_entity_tags(labels) and are_entity_tags(tags_in(examples))):
        return examples
    examples = _respelled(examples, labels)
    return _respelled(_in_iob2(examples), labels) if all(map(_IOB.fullmatch, labels)) else examples


def tags_in(examples: Iterable[Example]) -> set[str]:
    return {tag for example in examples for tag in example.label}


def _as_lists(examples: Sequence[Example]) -> list[Example]:
    result = []
    for example in examples:
        words, tags = example.words or example.text.split(), example.label
        tags = tags.tolist() if hasattr(tags, "tolist") else tags  # of NumPy or pandas
        tags = [str(tag) for tag in tags] if isinstance(tags, list | tuple) else str(tags).split()
        if len(words) != len(tags):
            raise MinibertError(f"{example.where} has {len(words)} words but {len(tags)} tags.")
        result.append(replace(example, words=words, label=tags))
    return result


def _in_iob2(examples: Sequence[Example]) -> list[Example]:
    return [replace(example, label=to_iob2(example.label)) for example in examples]


def _respelled(examples: Sequence[Example], usual: Collection[str]) -> list[Example]:
    """In an entity's tag, letter case makes no difference."""
    by_key = {tag.casefold(): tag for tag in usual}
    new = {t: t if t in usual else by_key.get(t.casefold(), t) for t in tags_in(examples)}
    return [replace(example, label=[new[tag] for tag in example.label]) for example in examples]


def _say_why_there_is_no_f1(counts: Counter[str]) -> None:
    strays = [tag for tag in counts if not is_entity_tag(tag)]
    if all(re.fullmatch(r"-?\d+", tag) for tag in counts):
        log.warning(
            "The tags are numbers, which do not say where an entity begins, so there will be no "
            "entity F1; for that, replace them with their names, such as B-PER and O."
        )
    elif sum(counts[tag] for tag in strays) < counts.total() / 2:
        log.warning(
            f"There will be no entity F1, because {listed(strays, 5)} fit(s) no scheme with the "
            "other tags; write them like B-PER, I-PER and O."
        )

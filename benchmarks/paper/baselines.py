"""What counting alone achieves. A model that cannot beat these has learned nothing more."""

from collections import Counter, defaultdict

import lab
import numpy as np
import tuning
from scipy.special import logsumexp
from scipy.stats import spearmanr

from minibert.pretraining.masking import choose_tokens
from minibert.pretraining.pairs import lay_out
from minibert.randomness import generator


def commonest_tag(test: tuning.Test) -> float:
    """Give each word the tag that it most often had, and a new word the commonest tag of all."""
    train, dev = tuning.examples(test, "dev")
    seen = defaultdict(Counter)
    for example in train:
        for word, tag in zip(example.words, example.label):
            seen[word.lower()][tag] += 1
    overall = sum(seen.values(), Counter())
    words = [pair for example in dev for pair in zip(example.words, example.label)]
    right = [seen.get(word.lower(), overall).most_common(1)[0][0] == tag for word, tag in words]
    return float(np.mean(right))


def bag_of_words(test: tuning.Test) -> float:
    """For classes, naive Bayes. For a pair's similarity, the share of words that are in both."""
    train, dev = tuning.examples(test, "dev")
    if test.task == "regress":
        bags = [(_words(example.text), _words(example.pair)) for example in dev]
        overlap = [len(a & b) / len(a | b) for a, b in bags]
        return float(spearmanr(overlap, [float(example.label) for example in dev])[0])
    counts, sizes = defaultdict(Counter), Counter(example.label for example in train)
    for example in train:
        counts[example.label].update(_words(example.text))
    known = set().union(*counts.values())
    totals = {label: counts[label].total() + len(known) for label in sizes}

    def fit(text: str, label: str) -> float:
        shares = [(counts[label][word] + 1) / totals[label] for word in _words(text) & known]
        return np.log([sizes[label], *shares]).sum()

    return float(np.mean([max(sizes, key=lambda x: fit(e.text, x)) == e.label for e in dev]))


def _words(text: str) -> set[str]:
    return {word.strip(".,!?\"'") for word in text.lower().split()}


def neighbours(split: str) -> dict[str, float]:
    """`masked_loss` for P(w | left) P(right | w), from the counts of adjacent pairs.

    A neighbour that is hidden too tells nothing. The smoothing is Kneser and Ney's: each pair gives
    up 0.75 of a count, and that goes to tokens by how many different ones they have followed.
    """
    objective, tokenizer = lab.objective(lab.Run(0)), lab.tokenizer()
    text, size = objective.corpus, len(tokenizer)

    def sequence(index: int) -> np.ndarray:
        return lay_out([text.passage(index)[0]], tokenizer.cls_id, tokenizer.sep_id)[0]

    pairs = np.zeros((size, size))
    for ids in map(sequence, objective.passages):
        np.add.at(pairs, (ids[:-1], ids[1:]), 1)
    singles = (pairs.sum(axis=0) + 1) / (pairs.sum() + size)
    variety = (pairs > 0).sum(axis=0) + 1
    kept, totals = np.maximum(pairs - 0.75, 0), pairs.sum(axis=1, keepdims=True) + 1
    spare = totals - kept.sum(axis=1, keepdims=True)
    follows = np.log((kept + spare * variety / variety.sum()) / totals)
    precedes = np.ascontiguousarray(follows.T)
    follows[tokenizer.mask_id], precedes[tokenizer.mask_id] = np.log(singles), 0

    rng, losses, unigram = generator(0, "neighbours"), [], []
    for ids in map(sequence, lab.splits(text)[split]):
        at, seen = choose_tokens(ids, objective.vocabulary, 0.15, rng), ids.copy()
        seen[at] = tokenizer.mask_id
        scores = follows[seen[at - 1]] + precedes[seen[at + 1]]
        losses.extend(logsumexp(scores, axis=1) - scores[np.arange(len(at)), ids[at]])
        unigram.extend(-np.log(singles[ids[at]]))
    return {"loss": float(np.mean(losses)), "unigram_loss": float(np.mean(unigram))}

"""Learn a WordPiece vocabulary: start from characters, and keep merging the commonest pair.

Google's trainer was never released. Its description merges the pair that most raises the
corpus's likelihood; like the `tokenizers` library, this one merges the most frequent pair.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import pairwise

from minibert.messages import MinibertError, log
from minibert.text.normalizer import Normalizer
from minibert.text.tokenizer import CONTINUATION, LONGEST_WORD, SPECIAL_TOKENS, Tokenizer

Pair = tuple[str, str]


def learn_vocabulary(texts: Iterable[str], size: int, *, lowercase: bool = True) -> Tokenizer:
    """A tokenizer with `size` pieces, or fewer if the texts have no more to give."""
    if isinstance(texts, str):
        texts = [texts]
    word_counts = _count_words(texts, Normalizer(lowercase, strip_accents=lowercase))
    counts = list(word_counts.values())
    words = [[word[0], *(CONTINUATION + char for char in word[1:])] for word in word_counts]
    alphabet = sorted({symbol for word in words for symbol in word})
    vocabulary = dict.fromkeys([*SPECIAL_TOKENS, *alphabet])  # a set that keeps its order
    if not alphabet:
        raise MinibertError("There is no text to learn a vocabulary from.")
    if size < len(vocabulary):
        raise MinibertError(
            f"The text's characters and the special tokens alone make {len(vocabulary):,} pieces: "
            f"ask for at least that many, not {size:,}."
        )

    pair_counts: Counter[Pair] = Counter()
    words_with: defaultdict[Pair, set[int]] = defaultdict(set)

    def tally(index: int, sign: int) -> set[Pair]:
        for pair in pairwise(words[index]):
            pair_counts[pair] += sign * counts[index]
            words_with[pair].add(index)
        return set(pairwise(words[index]))

    for index in range(len(words)):
        tally(index, +1)
    # A heap finds the commonest pair. When a count changes, a new entry outdates the old one.
    heap = [(-count, pair) for pair, count in pair_counts.items()]
    heapq.heapify(heap)
    while heap and len(vocabulary) < size:
        negative_count, best = heapq.heappop(heap)
        if -negative_count != pair_counts[best]:
            continue
        merged = best[0] + best[1].removeprefix(CONTINUATION)
        vocabulary[merged] = None
        changed: set[Pair] = set()
        for index in list(words_with[best]):
            changed |= tally(index, -1)
            words[index] = _merge(words[index], best, merged)
            changed |= tally(index, +1)
        for pair in changed:
            if pair_counts[pair]:
                heapq.heappush(heap, (-pair_counts[pair], pair))

    if len(vocabulary) < size:
        log.info(f"Every word is whole at {len(vocabulary):,} pieces, short of the {size:,} asked.")
    return Tokenizer(vocabulary, lowercase=lowercase)


def _count_words(texts: Iterable[str], normalizer: Normalizer) -> Counter[str]:
    chunks: Counter[str] = Counter()
    for text in texts:
        chunks.update(normalizer.chunks.findall(text))
    words: Counter[str] = Counter()
    for chunk, count in chunks.items():
        for word in normalizer.words(chunk):
            if len(word.text) <= LONGEST_WORD:
                words[word.text] += count
    return words


def _merge(word: list[str], pair: Pair, merged: str) -> list[str]:
    result: list[str] = []
    for symbol in word:
        if result and (result[-1], symbol) == pair:
            result[-1] = merged
        else:
            result.append(symbol)
    return result

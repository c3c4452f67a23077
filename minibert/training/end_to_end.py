"""The textbook's pieces put together: new weights, a batch, and step after step.

    python -m minibert.training.end_to_end

It pretrains a BERT of one layer in seconds, on a toy language in which each document repeats one
word. So a hidden token is the same as its neighbours, and B follows A if they have the same word.
The paper's run is this loop on real text: a million steps of 256 sequences, the first 90% of them
with 128 tokens and the rest with 512, with a rate that rises to 1e-4 over 10,000 steps.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from minibert.arrays import Array, LossBackward, Shape
from minibert.model.batch import Batch
from minibert.model.bert import BertWeights, bert, last_state
from minibert.model.config import Config
from minibert.model.embeddings import EmbeddingWeights
from minibert.model.encoder import LayerWeights
from minibert.model.heads import MaskedLMWeights, SentenceWeights
from minibert.ops import Dense, Norm
from minibert.parameters import Parameters
from minibert.pretraining.losses import Heads, Targets, pretraining_loss
from minibert.pretraining.masking import Vocabulary, choose_tokens, hide_tokens
from minibert.pretraining.pairs import Passage, lay_out, sentence_pair
from minibert.randomness import dropout_keys
from minibert.training.adamw import AdamW
from minibert.training.schedule import learning_rate
from minibert.training.step import train_step

CLS, SEP, MASK, V, H, F = 0, 1, 2, 7, 32, 128  # so the ids 3 to 6 are the words
CONFIG = Config(vocab_size=V, hidden_size=H, layers=1, heads=2, feed_forward_size=F)
VOCABULARY = Vocabulary(MASK, np.arange(V) > MASK, np.arange(MASK + 1, V))


def new_weights(rng: np.random.Generator) -> tuple[Parameters, BertWeights, Heads]:
    """Matrices start as small noise, layer norms as the identity, and biases at zero."""
    shapes: dict[str, Shape] = {f"norm{number}": (H,) for number in range(4)}
    shapes |= {"qkv": (3 * H, H), "output": (H, H), "expand": (F, H), "contract": (H, F)}
    shapes |= {"transform": (H, H), "pooler": (H, H), "pair": (2, H), "tokens": (V, H)}
    biases = {f"{name} bias": shape[:1] for name, shape in shapes.items()}
    shapes |= {"positions": (CONFIG.positions, H), "segments": (2, H)}
    p = Parameters(shapes | biases)
    for name, shape in shapes.items():
        with p[name].edit() as value:
            value[...] = 1 if "norm" in name else 0.02 * rng.standard_normal(shape)

    def part(name: str) -> Any:
        pair = p[name], p[f"{name} bias"]
        return Norm(*pair, CONFIG.norm_eps) if "norm" in name else Dense(*pair)

    embeddings = EmbeddingWeights(p["tokens"], p["positions"], p["segments"], part("norm0"))
    layers = [LayerWeights(*map(part, LayerWeights._fields))]
    # Tying: the masked-LM head's output matrix is p["tokens"], the very table of the embeddings.
    masked_lm = MaskedLMWeights(part("transform"), part("norm3"), output=part("tokens"))
    next_sentence = SentenceWeights(part("pooler"), part("pair"))
    return p, BertWeights(embeddings, layers), Heads(masked_lm, next_sentence)


def new_batch(size: int, step: int, rng: np.random.Generator) -> tuple[Batch, Targets]:
    """Pair, lay out and mask each sequence, and then put them all end to end."""

    def passage(word: int) -> Passage:  # two sentences of four words
        return np.full(8, word), np.array([0, 4])

    sequences: list[tuple[Any, ...]] = []
    for own, other in (rng.permutation(VOCABULARY.ordinary_ids)[:2] for _ in range(size)):
        a, b, label = sentence_pair(passage(own), lambda: passage(other), 8, rng)  # noqa: B023
        ids, segments = lay_out([a, b], CLS, SEP)
        chosen = choose_tokens(ids, VOCABULARY, 0.15, rng)
        seen = hide_tokens(ids, chosen, VOCABULARY, rng)
        start = len(sequences) * len(ids)  # its first row in the batch: all have the same length
        sequences.append((seen, segments, [len(ids)], start + chosen, ids[chosen], [label]))
    seen, segments, lengths, rows, originals, labels = map(np.concatenate, zip(*sequences))
    batch = Batch(seen, segments, lengths, dropout_keys(0, step, size))
    return batch, Targets(rows, originals, labels, step_masks=len(rows), step_pairs=size)


def pretrain(steps: int = 600) -> Iterator[float]:
    """Yields each step's loss."""
    rng = np.random.default_rng(0)
    parameters, weights, heads = new_weights(rng)
    optimizer = AdamW(parameters)

    def loss_of(part: tuple[Batch, Targets]) -> tuple[Array, LossBackward[None]]:
        return pretraining_loss(
            lambda x: last_state(bert(x, weights, CONFIG)), *part, heads, CONFIG
        )

    for step in range(steps):
        lr = learning_rate(step, steps, peak=5e-3, warmup=0.1)
        yield train_step(loss_of, [new_batch(16, step, rng)], optimizer, lr)[0]


if __name__ == "__main__":
    print("The mean loss of each 100 steps:", np.reshape([*pretrain()], (-1, 100)).mean(axis=1))

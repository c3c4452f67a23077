"""XLNet (Yang et al., 2019): both directions, without [MASK].

BERT guesses its hidden tokens all at once, as if they were independent, and from a [MASK] that no
later task has. XLNet guesses them one after another in a random order, each from all the tokens
that stay and from those before it in that order. The order is only a mask: no token moves.

A token to guess needs two states. Its content stream knows the token, for the sake of those that
come later. Its query stream knows only the place, and makes the guess. Here a query stream is one
more row of its sequence, at which no row may look, so the layers need not tell the two apart.
"""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from minibert.architectures import tensors
from minibert.architectures.architecture import Architecture, Shapes
from minibert.architectures.heads import sentence_head
from minibert.architectures.model import Model
from minibert.architectures.other_attention import layer_with
from minibert.architectures.pretraining import Pretraining
from minibert.architectures.tensors import TOKEN_BIAS, TOKENS, dense_shapes, norm_shapes
from minibert.arrays import Array, Backward, LossBackward
from minibert.data.items import Item
from minibert.model.batch import Batch
from minibert.model.bert import States, last_state
from minibert.model.config import Config
from minibert.model.encoder import Run, encoder
from minibert.ops import Dense, Norm, cross_entropy, dropout, embedding, linear, take_rows
from minibert.ops.rows import pad
from minibert.ops.xl_attention import Pairs, XlWeights, project, xl_attention
from minibert.parameters import Parameter
from minibert.relatives.xlnet_files import FILES, QUERY
from minibert.text.internals import layout_of
from minibert.views import joined, reshaped

_XL = ("r_w_bias", "r_r_bias", "r_s_bias", "r", "seg_embed")  # the files' names for XlWeights


@dataclass(frozen=True, eq=False)
class Streams(Batch):
    """Each sequence's content streams, and then its query streams."""

    _: KW_ONLY
    places: Array  # (N,) the position in the text that a row stands for
    turns: Array  # (N,) when that token is guessed, from 1; 0 if it is given
    is_query: Array  # (N,)


class Layer(NamedTuple):
    qkv: Sequence[Parameter]  # three of (H, A, D)
    xl: XlWeights
    output: Dense
    norm1: Norm
    expand: Dense
    contract: Dense
    norm2: Norm


class Weights(NamedTuple):
    tokens: Parameter  # (V, H)
    with_query: Parameter  # (V + 1, H): the same, and the vector from which a query stream starts
    layers: list[Layer]
    closing_cls: int  # XLNet's own tokenizer ends a text with <cls>, in a segment of its own


def with_queries(batch: Batch, rows: Array) -> tuple[Streams, Array]:
    """Add a query stream for each of `rows`, to be guessed in that order. Returns their rows."""
    n, owners = len(batch.ids), np.repeat(np.arange(len(batch.lengths)), batch.lengths)
    turns = np.zeros(n, int)
    turns[rows] = 1 + np.arange(len(rows))
    twins = np.append(np.arange(n), rows)  # the content stream that each row goes with
    order = np.argsort(owners[twins], kind="stable")
    twins = twins[order]
    streams = Streams(
        batch.ids[twins], batch.segments[twins], np.bincount(owners[twins]), batch.keys,
        batch.inference, places=batch.positions[twins], turns=turns[twins], is_query=order >= n,
    )  # fmt: skip
    return streams, np.argsort(order)[n:]


def pairs_of(rows: Streams, segments: Array) -> Pairs:
    """Who sees whom (figure 1): a content stream sees its own token, and a query stream not."""
    places, segments, turns = (pad(x, rows.lengths) for x in (rows.places, segments, rows.turns))
    is_content = pad(~rows.is_query, rows.lengths)  # and padding is none
    first_unseen = turns + is_content
    allowed = is_content[:, None] & (turns[:, None] < first_unseen[:, :, None])
    return Pairs(
        places[:, :, None] - places[:, None], segments[:, :, None] != segments[:, None], allowed
    )


def self_attention(pairs: Pairs, x: Array, layer: Layer, run: Run) -> tuple[Array, Backward]:
    noise = run.noise("attention", run.config.attention_dropout)
    parts, part_backwards = zip(*(project(x, weight) for weight in layer.qkv))
    context, attention_backward = xl_attention(
        np.concatenate(parts, axis=1), run.batch.lengths, run.config.heads, layer.xl, pairs, noise
    )
    y, output_backward = linear(context, *layer.output)

    def backward(dy: Array) -> Array:
        dparts = np.split(attention_backward(output_backward(dy)), 3, axis=1)
        by_q, by_k, by_v = (part_backward(d) for part_backward, d in zip(part_backwards, dparts))
        return by_q + by_k + by_v

    return y, backward


def xlnet(batch: Batch, weights: Weights, config: Config) -> States:
    """With nothing to guess, as in fine-tuning, there is one stream, and every token sees all."""
    rows = batch if isinstance(batch, Streams) else with_queries(batch, np.zeros(0, int))[0]
    pairs = pairs_of(rows, np.where(rows.ids == weights.closing_cls, 2, rows.segments))
    table = weights.with_query if rows.is_query.any() else weights.tokens
    tokens, lookup_backward = embedding(np.where(rows.is_query, config.vocab_size, rows.ids), table)
    x, dropout_backward = dropout(tokens, batch.token_noise("embeddings", config.dropout))
    layer = partial(layer_with, partial(self_attention, pairs))
    states, encoder_backward = encoder(x, weights.layers, Run(batch, config), layer)

    def backward(dstates: Mapping[int, Array]) -> None:
        lookup_backward(dropout_backward(encoder_backward(dstates)))

    return states, backward


class Permutations(Pretraining):
    """An item's target is the positions to guess, in their order."""

    takes_a_rate = True

    @staticmethod
    def head_shapes(config: Config) -> Shapes:
        return {TOKEN_BIAS: (config.vocab_size,)}

    def items(self, indices: Array, rng: np.random.Generator) -> list[Item]:
        """Only the last few of an order are guessed, since the first have too little to go on."""
        first, items = len(layout_of(self.tokenizer).opening), []
        for ids in (self.corpus.passage(index)[0] for index in self.passages[indices]):
            count = max(1, round(self.options.mask_rate * len(ids)))
            items.append(Item([self.single(ids)], first + rng.permutation(len(ids))[-count:]))
        return items

    @staticmethod
    def guess(model: Model, batch: Batch, rows: Array) -> tuple[Array, Backward[None]]:
        """Each token from those that are not in `rows`, and those that come before it there."""
        streams, queries = with_queries(batch, rows)
        output = model.architecture.forward(streams, tensors.weights_of(model), model.config)
        hidden, encoder_backward = last_state(output)
        asked, rows_backward = take_rows(hidden, queries)
        logits, tied_backward = linear(
            asked, model.parameters[TOKENS], model.parameters[TOKEN_BIAS]
        )
        return logits, lambda dlogits: encoder_backward(rows_backward(tied_backward(dlogits)))

    def loss(
        self, model: Model, items: Sequence[Item], whole: Sequence[Item], keys: Array | None
    ) -> tuple[Array, LossBackward[None]]:
        batch = Batch.pack([item.encodings[0] for item in items], keys)
        rows, count = _rows(batch, items), sum(len(item.target) for item in whole)
        logits, logits_backward = self.guess(model, batch, rows)
        loss, loss_backward = cross_entropy(logits, batch.ids[rows], count)
        return loss, lambda dloss: logits_backward(loss_backward(dloss))

    def scores(self, model: Model, held_out: Self) -> dict[str, Any]:
        def guesses(items: list[Item]) -> tuple[Array, Array]:
            batch = Batch.pack([item.encodings[0] for item in items], inference=True)
            return self.guess(model, batch, rows := _rows(batch, items))[0], batch.ids[rows]

        return self.token_scores(held_out.items_to_score(), guesses)


def _rows(batch: Batch, items: Sequence[Item]) -> Array:
    return np.concatenate([start + item.target for start, item in zip(batch.starts, items)])


def last_token_head(model: Model, hidden: Array, batch: Batch) -> tuple[Array, Backward]:
    """BERT's head, on the last token instead of the first."""
    last, rows_backward = take_rows(hidden, batch.starts + batch.lengths - 1)
    alone = replace(batch, lengths=np.ones_like(batch.lengths))
    logits, head_backward = sentence_head(model, last, alone)
    return logits, lambda dlogits: rows_backward(head_backward(dlogits))


def shapes(config: Config) -> Shapes:
    h, f, a = config.hidden_size, config.feed_forward_size, config.heads
    shapes: Shapes = {TOKENS: (config.vocab_size, h), QUERY: (1, 1, h)}
    own = dict.fromkeys("qkvor", (h, a, h // a)) | {"seg_embed": (2, a, h // a)}
    for layer in (f"encoder.layer.{depth}" for depth in range(config.layers)):
        shapes |= {f"{layer}.rel_attn.{name}": shape for name, shape in own.items()}
        shapes |= {f"{layer}.rel_attn.{name}": (a, h // a) for name in _XL[:3]}
        shapes |= norm_shapes(f"{layer}.rel_attn.LayerNorm", h)
        shapes |= dense_shapes(f"{layer}.ff.layer_1", h, f)
        shapes |= dense_shapes(f"{layer}.ff.layer_2", f, h)
        shapes |= norm_shapes(f"{layer}.ff.LayerNorm", h)
    return shapes


def weights(model: Model) -> Weights:
    h, tensor, tokenizer = model.config.hidden_size, model.parameters, model.tokenizer
    layers = [
        Layer(
            qkv=[tensor[f"{layer}.rel_attn.{name}"] for name in "qkv"],
            xl=XlWeights(*(tensor[f"{layer}.rel_attn.{name}"] for name in _XL)),
            output=tensors.without_bias(model, reshaped(tensor[f"{layer}.rel_attn.o"], (h, h))),
            norm1=model.norm(f"{layer}.rel_attn.LayerNorm"),
            expand=model.dense(f"{layer}.ff.layer_1"),
            contract=model.dense(f"{layer}.ff.layer_2"),
            norm2=model.norm(f"{layer}.ff.LayerNorm"),
        )
        for layer in (f"encoder.layer.{depth}" for depth in range(model.config.layers))
    ]
    closing_cls = tokenizer.cls_id if layout_of(tokenizer).closing[1:] == [tokenizer.cls_id] else -1
    return Weights(tensor[TOKENS], joined(tensor[TOKENS], tensor[QUERY]), layers, closing_cls)


XLNET = Architecture(
    "XLNet",
    forward=xlnet,
    shapes=shapes,
    weights=weights,
    fit=lambda config: replace(config, segments=2, pooler_activation="tanh"),
    quick_start=None,
    sentence_head=last_token_head,
    pretraining=Permutations,
    files=(FILES,),
).register()

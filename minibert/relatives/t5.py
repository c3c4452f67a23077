"""T5 (Raffel et al., 2020): the whole Transformer, of which BERT is the left half.

An encoder reads the source. A decoder writes the target from left to right, and between its own
attention and its feed-forward network it attends to the encoder's output. Every task is then a text
for a text. An RMS norm comes before each sub-layer, positions are relative, and nothing has a bias.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from minibert.architectures import tensors
from minibert.architectures.architecture import Architecture, Shapes
from minibert.architectures.continuation import past_of
from minibert.architectures.heads import mean_head
from minibert.architectures.model import Model
from minibert.architectures.other_attention import Sublayer
from minibert.architectures.tensors import TOKENS
from minibert.architectures.text_to_text import DECODER, Decode, SpanCorruption
from minibert.arrays import Array, Backward, Shape
from minibert.model.batch import Batch
from minibert.model.bert import States, last_state
from minibert.model.config import Config
from minibert.model.encoder import Run, encoder
from minibert.ops import Dense, dropout, embedding, feed_forward, linear
from minibert.ops.cross_attention import cross_attention
from minibert.ops.gated_feed_forward import gated_feed_forward
from minibert.ops.relative_attention import Distances, relative_attention
from minibert.ops.rms_norm import rms_norm
from minibert.parameters import Parameter
from minibert.relatives.t5_files import DISTANCES, FILES, OUTPUT, T5Config
from minibert.views import joined


class Memory(NamedTuple):
    """What one layer of the decoder sees of the sources."""

    kv: Array  # a key and a value for each of their tokens
    lengths: Array
    backward: Backward[None]


class Layer(NamedTuple):
    norms: Sequence[Parameter]  # one for each sub-layer
    qkv: Dense
    output: Dense
    distances: Distances  # the same for all the layers of a stack
    feed_forward: Sequence[Dense]  # expand and contract, after the gate if there is one
    cross: Sequence[Dense] = ()  # in the decoder: query, key and value together, and output
    memory: Memory | None = None


class Stack(NamedTuple):
    tokens: Parameter  # (V, H): the encoder's and the decoder's are one table
    layers: Sequence[Layer]
    norm: Parameter


def attend_to_self(x: Array, layer: Layer, run: Run) -> tuple[Array, Backward]:
    lengths, noise = run.batch.lengths, run.noise("attention", run.config.attention_dropout)
    qkv, qkv_backward = linear(x, *layer.qkv)
    context, attention_backward = relative_attention(
        qkv, lengths, run.config.heads, layer.distances, noise, past=past_of(run)
    )
    y, output_backward = linear(context, *layer.output)
    return y, lambda dy: qkv_backward(attention_backward(output_backward(dy)))


def attend_to_source(x: Array, layer: Layer, run: Run) -> tuple[Array, Backward]:
    """The queries are the target's, and the keys and values the source's."""
    (query, _, output), memory = layer.cross, layer.memory
    assert memory is not None
    lengths, noise = run.batch.lengths, run.noise("cross", run.config.attention_dropout)
    q, query_backward = linear(x, *query)
    context, attention_backward = cross_attention(
        q, memory.kv, lengths, memory.lengths, run.config.heads, noise
    )
    y, output_backward = linear(context, *output)

    def backward(dy: Array) -> Array:
        dq, dkv = attention_backward(output_backward(dy))
        memory.backward(dkv)  # the one way by which the encoder learns
        return query_backward(dq)

    return y, backward


def feed(x: Array, layer: Layer, run: Run) -> tuple[Array, Backward]:
    *gate, expand, contract = layer.feed_forward
    if gate:
        return gated_feed_forward(x, gate[0], expand, contract, run.config.activation)
    return feed_forward(x, expand, contract, run.config.activation)


def t5_layer(x: Array, layer: Layer, run: Run) -> tuple[Array, Backward]:
    """Each sub-layer reads a normalised copy of the stream, and adds its result to the stream."""
    sublayers: list[Sublayer] = [attend_to_self, *[attend_to_source] * bool(layer.cross), feed]
    backwards = []
    for number, (sublayer, gamma) in enumerate(zip(sublayers, layer.norms)):
        normed, norm_backward = rms_norm(x, gamma, run.config.norm_eps)
        result, sublayer_backward = sublayer(normed, layer, run)
        dropped, dropout_backward = dropout(result, run.noise(f"sum {number}", run.config.dropout))
        x = x + dropped
        backwards.append((norm_backward, sublayer_backward, dropout_backward))

    def backward(dy: Array) -> Array:
        for norm_backward, sublayer_backward, dropout_backward in reversed(backwards):
            dy = dy + norm_backward(sublayer_backward(dropout_backward(dy)))
        return dy

    return x, backward


def t5_stack(batch: Batch, weights: Stack, config: Config) -> States:
    """The encoder, or the decoder: they differ only in their layers."""
    tokens, lookup_backward = embedding(batch.ids, weights.tokens)
    x, dropout1_backward = dropout(tokens, batch.token_noise("embeddings", config.dropout))
    states, layers_backward = encoder(x, weights.layers, Run(batch, config), t5_layer)
    normed, norm_backward = rms_norm(states[-1], weights.norm, config.norm_eps)
    top, dropout2_backward = dropout(normed, batch.token_noise("top", config.dropout))

    def backward(dstates: Mapping[int, Array]) -> None:
        tops = {i: dstates[i] for i in (-1, len(weights.layers)) if i in dstates}
        below = {i: norm_backward(dropout2_backward(dy)) for i, dy in tops.items()}
        lookup_backward(dropout1_backward(layers_backward({**dstates, **below})))

    return [*states[:-1], top], backward


def read(model: Model, sources: Batch) -> Decode:
    """The sources' keys and values are computed once, however many tokens are then written."""
    encoded, encoder_backward = model.encode(sources)
    config, decoder, dencoded = _own(model.config), stack(model, "decoder"), list[Array]()

    def with_memory(layer: Layer) -> Layer:
        kv, kv_backward = linear(encoded, *layer.cross[1])
        memory = Memory(kv, sources.lengths, lambda dkv: dencoded.append(kv_backward(dkv)))
        return layer._replace(memory=memory)

    decoder = decoder._replace(layers=[with_memory(layer) for layer in decoder.layers])
    output = model.dense((OUTPUT if OUTPUT in model.parameters else TOKENS).removesuffix(".weight"))
    scale = config.hidden_size**-0.5 if config.tied else 1

    def decode(targets: Batch) -> tuple[Array, Backward[None]]:
        hidden, decoder_backward = last_state(t5_stack(targets, decoder, config))
        logits, output_backward = linear(hidden * scale, *output)

        def backward(dlogits: Array) -> None:
            dencoded.clear()
            decoder_backward(output_backward(dlogits) * scale)
            encoder_backward(sum(dencoded, np.zeros_like(encoded)))  # every layer read it

        return logits, backward

    return decode


def stack(model: Model, side: str) -> Stack:
    config, is_decoder, tensor = _own(model.config), side == "decoder", model.parameters
    distances = Distances(tensor[DISTANCES[side]], config.farthest, causal=is_decoder)

    def dense(sublayer: str, *names: str) -> Dense:
        parts = (tensor[f"{sublayer}.{name}.weight"] for name in names)
        return tensors.without_bias(model, joined(*parts))

    layers = []
    for depth in range(config.decoder_layers if is_decoder else config.layers):
        first, *middle, last = names = _sublayers(side, depth)
        norms = [tensor[f"{name.rpartition('.')[0]}.LayerNorm.weight"] for name in names]
        own = dense(first, "q", "k", "v"), dense(first, "o"), distances
        cross = [dense(name, *parts) for name in middle for parts in ("q", "kv", "o")]
        layers.append(Layer(norms, *own, [dense(last, x) for x in (*_wide(config), "wo")], cross))
    return Stack(tensor[TOKENS], layers, tensor[f"{side}.LayerNorm.weight"])


def stack_shapes(config: Config, side: str) -> Shapes:
    """The heads together need not be as wide as the stream."""
    config, h, f = _own(config), config.hidden_size, config.feed_forward_size
    inner = config.heads * config.head_size
    attention = {"q": (inner, h), "k": (inner, h), "v": (inner, h), "o": (h, inner)}
    feeding = {**dict.fromkeys(_wide(config), (f, h)), "wo": (h, f)}
    shapes: Shapes = {TOKENS: (config.vocab_size, h)} if side == "encoder" else {}
    shapes[DISTANCES[side]] = (config.buckets, config.heads)
    for depth in range(config.decoder_layers if side == "decoder" else config.layers):
        for name in _sublayers(side, depth):
            matrices = attention if name.endswith("Attention") else feeding
            shapes[f"{name.rpartition('.')[0]}.LayerNorm.weight"] = (h,)
            shapes |= {f"{name}.{part}.weight": shape for part, shape in matrices.items()}
    shapes[f"{side}.LayerNorm.weight"] = (h,)
    return shapes | (
        {OUTPUT: (config.vocab_size, h)} if side == "decoder" and not config.tied else {}
    )


def _sublayers(side: str, depth: int) -> list[str]:
    kinds = ["SelfAttention", *["EncDecAttention"] * (side == "decoder"), "DenseReluDense"]
    return [f"{side}.layer.{depth}.{number}.{kind}" for number, kind in enumerate(kinds)]


def _wide(config: T5Config) -> tuple[str, ...]:
    return ("wi_0", "wi_1") if config.gated else ("wi",)


def _own(config: Config) -> T5Config:
    assert isinstance(config, T5Config)
    return config


def first_value(name: str, shape: Shape, rng: np.random.Generator) -> Array:
    """T5's own, which keep a vector's size. Small queries stand in for attention's 1 / sqrt(D)."""
    if name in DISTANCES.values():  # Adam moves these slowly, so heads start by looking nearby
        each_way = shape[0] if name == DISTANCES["decoder"] else shape[0] // 2
        return -(np.arange(shape[0]) % each_way)[:, None] / 2.0 ** np.arange(shape[1])
    if len(shape) == 1 or not name.startswith((TOKENS, "encoder.", DECODER)):
        return tensors.first_value(name, shape, rng)
    inputs = 1 if name == TOKENS else shape[1] * (64 if name.endswith(".q.weight") else 1)
    return rng.standard_normal(shape, np.float32) / inputs**0.5


class Spans(SpanCorruption):
    """The decoder is the head: a task that needs none leaves it behind."""

    read = staticmethod(read)

    @staticmethod
    def head_shapes(config: Config) -> Shapes:
        return stack_shapes(config, "decoder")


T5 = Architecture(
    "T5",
    forward=t5_stack,
    shapes=partial(stack_shapes, side="encoder"),
    weights=partial(stack, side="encoder"),
    config=T5Config,
    fit=lambda c: replace(
        c, head_size=c.hidden_size // c.heads, decoder_layers=c.layers, segments=0, tied=False
    ),
    first_value=first_value,
    quick_start=None,
    sentence_head=mean_head,
    kept_head=DECODER,
    pretraining=Spans,
    files=(FILES,),
).register()

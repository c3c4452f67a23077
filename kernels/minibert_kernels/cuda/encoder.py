"""A stack of BERT's layers as one operation, in which every activation has 16 bits.

It computes what `minibert.model.encoder` does, and reads in the same order. Seeing all the layers
at once lets it fold each bias, cast, dropout and residual into a neighbouring kernel, which leaves
8 launches in a layer's forward pass and 13 in its backward. The kernels are in source/encoder.cu.
"""

import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from minibert_kernels.cuda.attention import Sequences
from minibert_kernels.cuda.cublas import gemm
from minibert_kernels.cuda.launch import aligned, empty, module, suits, threads_for
from minibert_kernels.cuda.precisions import Precision
from minibert_kernels.cuda.sources import EXTRA, HEAD_SIZES
from minibert_kernels.cuda.uploads import constant, upload_keys
from minibert_kernels.cuda.weights import Matrices, Partials, Weights
from minibert_kernels.interface import (
    Array,
    Layer,
    Norm,
    Parameter,
    Result,
    Run,
    blocks,
    dropout_constants,
)

_WIDEST = 4096  # a block's 512 threads take eight columns each
_SITES = "attention", "norm1", "norm2"  # of dropout, as the model names them


class Routes(NamedTuple):
    """The terms of a hidden state's gradient. The kernel that needs their sum adds them."""

    residual: Array | None
    product: Array | None
    loss: Array | None = None  # in float32


def encoder(
    precision: Precision, x: Array, layers: Sequence[Layer], run: Run, layer_function: Any = None
) -> Result:
    if layer_function is not None or not layers or not suits(x, 2):
        return NotImplemented
    h, config = x.shape[1], run.config
    is_usual = h / config.heads in HEAD_SIZES and config.activation in ("gelu", "gelu_tanh")
    if not (is_usual and h <= _WIDEST and (weights := Weights(layers, h)).suit_the_kernels):
        return NotImplemented
    stack = _Stack(precision, run, h, len(layers))
    launch, (n, threads) = stack.kernels.launch, stack.a_block_for_each_row

    states, layer_backwards, y = [x], [], stack.narrow(h + EXTRA)
    launch("narrow_input", n, threads, y, aligned(x, (n, h)), h)
    for depth, matrices in enumerate(weights.narrowed(stack.kernels, precision.element)):
        states.append(empty(n, h))
        y, layer_backward = stack.layer(y, states[-1], layers[depth], matrices, depth)
        if not run.batch.inference:
            layer_backwards.append(layer_backward)
        del layer_backward  # a backward keeps its layer's activations in memory

    def backward(dstates: Mapping[int, Array]) -> Array:
        dstates = {i % (len(layers) + 1): aligned(dy, (n, h)) for i, dy in dstates.items()}
        qkv_rows = stack.sequences.partial_rows
        partials, add_partials = weights.partials(stack.kernels, qkv_rows, stack.parts)
        routes, dx = Routes(None, None), empty(n, h)
        for depth in reversed(range(len(layers))):
            routes = routes._replace(loss=dstates.get(depth + 1))
            routes = layer_backwards[depth](routes, partials[depth])
        add_partials()
        launch("input_gradient", n, threads, dx, *routes._replace(loss=dstates.get(0)), h)
        return dx

    return states, backward


class _Stack:
    """One pass of one batch."""

    def __init__(self, precision: Precision, run: Run, h: int, layers: int) -> None:
        batch, config = run.batch, run.config
        self.precision, self.run, self.h = precision, run, h
        self.kernels = module("encoder.cu", precision.element, EXTRA=EXTRA)
        self.sequences = Sequences(
            batch.lengths, config.heads, h // config.heads, precision.element
        )
        self.n = self.sequences.n
        self.a_block_for_each_row = self.n, threads_for(h, each=8, most=512)
        # The blocks that share a column sum. More fill a GPU, but each leaves a row to add up.
        self.parts = 128 * blocks(self.n, 8192) if self.n > 256 else 32 if self.n > 64 else 4
        self.keys = self.masks = None
        if batch.keys is not None and (config.dropout or config.attention_dropout):
            self.keys = self._token_keys(batch.keys, layers)
            if config.attention_dropout:
                self.masks = self.sequences.masks(self.keys[0], config.attention_dropout)

    def _token_keys(self, sequence_keys: Array, layers: int) -> Array:
        """What `Run.noise` would work out on the host: (site, layer, N)."""
        names = (f"layer {depth} {site}" for site in _SITES for depth in range(layers))
        sites = constant(tuple(zlib.crc32(name.encode()) for name in names), np.uint32)
        count = len(self.run.batch.lengths)
        keys = empty(len(_SITES), layers, self.n).view(np.uint32)
        inputs = (
            upload_keys(np.broadcast_to(sequence_keys, count)),
            sites,
            *self.sequences.on_device,
        )
        module("dropout.cu").launch("token_keys", (count, len(sites)), 128, keys, *inputs, self.n)
        return keys

    def narrow(self, columns: int) -> Array:
        return empty(self.n, columns, element=self.precision.element)

    def layer(
        self, x: Array, state: Array, layer: Layer, matrices: Matrices, depth: int
    ) -> tuple[Array, Callable[[Routes, Partials], Routes]]:
        """`encoder_layer`. x and the result have the EXTRA columns, and `state` gets a copy."""
        qkv, output, norm1, expand, contract, norm2 = layer
        keep = None if self.masks is None else self.masks[depth]
        keys1, keys2 = (None if self.keys is None else self.keys[site, depth] for site in (1, 2))

        projected, qkv_backward = self.product(x, matrices.qkv, qkv[0])
        rate = self.run.config.attention_dropout
        context, attention_backward = self.sequences.attend(projected, keep, rate)
        attended, output_backward = self.product(context, matrices.output, output[0])
        h, norm1_backward = self.add_and_norm(attended, output[1], x, norm1, keys1, None)
        wide, expand_backward = self.product(h[:, : self.h], matrices.expand, expand[0])
        activated, gelu_backward = self.bias_gelu(wide, expand[1])
        fed, contract_backward = self.product(activated, matrices.contract, contract[0])
        y, norm2_backward = self.add_and_norm(fed, contract[1], h, norm2, keys2, state)

        def backward(dy: Routes, partials: Partials) -> Routes:
            dfed, dh = norm2_backward(dy, partials.norm2)
            dwide = gelu_backward(contract_backward(dfed), partials.expand)
            dattended, dx = norm1_backward(Routes(dh, expand_backward(dwide)), partials.norm1)
            dqkv = attention_backward(output_backward(dattended), partials.qkv)
            return Routes(dx, qkv_backward(dqkv))

        return y, backward

    def product(self, x: Array, matrix: Array, weight: Parameter) -> Result:
        """x W^T. The backward leaves out any EXTRA columns, and adds into the float32 gradient."""

        def backward(dy: Array) -> Array:
            grad = weight.grad
            gemm(self.precision, dy.T, x[:, : grad.shape[1]], grad, add=True)
            return gemm(self.precision, dy, matrix[:, : grad.shape[1]])

        return gemm(self.precision, x, matrix.T), backward

    def add_and_norm(
        self,
        x: Array,
        bias: Parameter,
        residual: Array,
        norm: Norm,
        keys: Array | None,
        state: Array | None,
    ) -> Result:
        (n, threads), h, gamma = self.a_block_for_each_row, self.h, norm[0].value
        mask = keys, *dropout_constants(None if keys is None else (self.run.config.dropout, keys))
        y, inv_std = self.narrow(h + EXTRA), empty(n)
        x_hat = None if self.run.batch.inference else self.narrow(h)
        arguments = y, state, x_hat, inv_std, x, bias.value, residual, gamma, norm[1].value, norm[2]
        self.kernels.launch("add_and_norm", n, threads, *arguments, *mask, h)

        def backward(dy: Routes, partials: Array) -> tuple[Array, Array]:
            dx, dsum, parts = self.narrow(h), self.narrow(h), self.parts
            block = threads, min(512 // threads, blocks(n, parts))
            arguments = dx, dsum, partials, *dy, x_hat, inv_std, gamma, *mask, n, h
            self.kernels.launch("add_and_norm_backward", parts, block, *arguments)
            return dx, dsum

        return y, backward

    def bias_gelu(self, x: Array, bias: Parameter) -> Result:
        n, f = x.shape
        y, threads = self.narrow(f), threads_for(f, each=8, most=128)
        shared, across = (
            (x, bias.value, self.run.config.activation != "gelu"),
            blocks(f, 8 * threads),
        )
        self.kernels.launch("bias_gelu", (n, across), threads, y, *shared, f)

        def backward(dy: Array, partials: Array) -> Array:
            parts = self.parts
            grid, block = (parts, across), (threads, min(512 // threads, blocks(n, parts)))
            self.kernels.launch("bias_gelu_backward", grid, block, dy, partials, *shared, n, f)
            return dy

        return y, backward

"""The operations of source/loss.cu."""

from typing import Any

import numpy as np

from minibert_kernels.cuda import rows
from minibert_kernels.cuda.casts import narrow
from minibert_kernels.cuda.cublas import gemm
from minibert_kernels.cuda.launch import dense, empty, module, suits, threads_for
from minibert_kernels.cuda.precisions import Precision
from minibert_kernels.cuda.products import linear
from minibert_kernels.cuda.sums import add_column_sums
from minibert_kernels.cuda.uploads import in_range, upload
from minibert_kernels.interface import Array, Dense, Norm, Result, blocks

_GAIN = 1024  # most probabilities are too small for float16, so their gradients are stored larger


def cross_entropy(logits: Array, targets: Array, count: int | None = None) -> Result:
    if not suits(logits, 2) or np.shape(targets) != logits.shape[:1] or np.min(targets) < 0:
        return NotImplemented
    weight, n = 1 / (count or len(logits)), logits.shape[1]
    loss, dlogits = _launch("float32", dense(logits), None, targets, weight, weight, n)
    return loss, lambda dloss: dlogits if dloss == 1 else dlogits * dloss


def _launch(
    element: str, x: Array, bias: Array | None, targets: Array, weight: float, gain: float, n: int
) -> tuple[Array, Array]:
    losses, dlogits = empty(len(x)), empty(*x.shape, element=element)
    arguments = losses, dlogits, x, bias, upload(in_range(targets, n)), weight, gain, n, x.shape[1]
    module("loss.cu", element).launch(
        "cross_entropy", len(x), threads_for(n, most=1024), *arguments
    )
    return losses.sum(), dlogits


def masked_lm_loss(
    precision: Precision,
    hidden: Array,
    targets: Any,
    weights: tuple[Dense, Norm, Dense],
    config: Any,
) -> Result:
    """`minibert.pretraining.losses.masked_lm_loss`, with the output layer and the loss as one."""
    is_gelu = config.activation in ("gelu", "gelu_tanh")
    if not (is_gelu and suits(hidden, 2) and len(targets.rows) == len(targets.originals) > 0):
        return NotImplemented
    transform, norm, output = weights
    chosen, rows_backward = rows.take_rows(hidden, targets.rows)
    projected, transform_backward = linear(precision, chosen, *transform)
    activated, gelu_backward = rows.bias_gelu(projected, config.activation != "gelu")
    normed, norm_backward = rows.layer_norm(activated, *norm)
    count = targets.step_masks or len(normed)
    loss, loss_backward = _output_and_loss(precision, normed, output, targets.originals, count)

    def backward(dloss: float) -> Array:
        dactivated = norm_backward(loss_backward(dloss))
        return rows_backward(transform_backward(gelu_backward(dactivated)))

    return loss, backward


def _output_and_loss(
    precision: Precision, x: Array, output: Dense, targets: Array, count: int
) -> Result:
    (weight, bias), element, v = output, precision.element, len(output[0].value)
    x, table = narrow(x, element), narrow(weight.value, element)
    # The fastest products want sizes that are multiples of 8, and BERT's V = 30,522 is not one. So
    # the rows of logits are padded, and the last few pieces get a small product of their own.
    parts = [slice(a, b) for a, b in ((0, v // 8 * 8), (v // 8 * 8, v)) if a < b]
    logits = empty(len(x), 8 * blocks(v, 8))
    for part in parts:
        gemm(precision, x, table[part].T, logits[:, part])
    loss, dlogits = _launch(element, logits, dense(bias.value, (v,)), targets, 1 / count, _GAIN, v)

    def backward(dloss: float) -> Array:
        dx, scale = empty(*x.shape), dloss / (count * _GAIN)
        add_column_sums(bias, dlogits, element=element, scale=scale)
        for part in parts:
            gemm(precision, dlogits[:, part].T, x, weight.grad[part], add=True, scale=scale)
            gemm(precision, dlogits[:, part], table[part], dx, add=part.start > 0, scale=scale)
        return dx

    return loss, backward

"""The LSTM (Hochreiter and Schmidhuber, 1997), and backpropagation through time."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from minibert.arrays import Array, Backward
from minibert.ops.linear import Dense, linear
from minibert.ops.rows import pad, unpad
from minibert.parameters import Parameter


class LstmWeights(NamedTuple):
    input: Dense  # H to 4H: the input, forget and output gates, and the new content
    recurrent: Parameter  # (4H, H): the same four, from the step before's output


def lstm_cell(
    z: Array, c_before: Array
) -> tuple[Array, Array, Callable[[Array, Array], tuple[Array, Array]]]:
    """One time step: from the gates' scores (B, 4H) and the memory, to the output and memory."""
    size = c_before.shape[1]
    gates = 0.5 + 0.5 * np.tanh(0.5 * z[:, : 3 * size])  # the sigmoid, in a form safe from overflow
    write, keep, show = gates[:, :size], gates[:, size : 2 * size], gates[:, 2 * size :]
    content = np.tanh(z[:, 3 * size :])
    c = keep * c_before + write * content
    squashed = np.tanh(c)
    h = show * squashed

    def backward(dh: Array, dc: Array) -> tuple[Array, Array]:
        dc = dc + dh * show * (1 - squashed**2)  # c reaches the loss by the next step, and by h
        dgates = np.concatenate([dc * content, dc * c_before, dh * squashed], axis=1)
        dz = np.concatenate([dgates * gates * (1 - gates), dc * write * (1 - content**2)], axis=1)
        return dz, dc * keep  # while `keep` is near 1, the gradient goes back undiminished

    return h, c, backward


def lstm(x: Array, lengths: Array, weights: LstmWeights) -> tuple[Array, Backward]:
    """Read each sequence from its first token to its last: (N, H) to (N, H).

    Only the recurrent product must wait for the step before. Padding comes after a sequence's
    tokens, so it changes none of their outputs.
    """
    from_input, input_backward = linear(x, *weights.input)  # (N, 4H)
    z, recurrent = pad(from_input, lengths), weights.recurrent.value  # (B, T, 4H)
    (b, longest, _), size = z.shape, recurrent.shape[1]
    h = np.full_like(x, 0, shape=(b, 1 + longest, size))  # h[:, t] is what step t reads
    c, cell_backwards = h[:, 0], []
    for t in range(longest):
        h[:, t + 1], c, cell_backward = lstm_cell(z[:, t] + h[:, t] @ recurrent.T, c)
        cell_backwards.append(cell_backward)
    y = unpad(h[:, 1:], lengths)

    def backward(dy: Array) -> Array:
        dy, dz = pad(dy, lengths), np.zeros_like(z)
        dh = dc = np.zeros_like(c)
        for t in reversed(range(longest)):
            dz[:, t], dc = cell_backwards[t](dy[:, t] + dh, dc)
            dh = dz[:, t] @ recurrent
        # Every step used the same weights, so their gradient is a sum over all the tokens.
        dz = unpad(dz, lengths)
        weights.recurrent.grad += dz.T @ unpad(h[:, :-1], lengths)
        return input_backward(dz)

    return y, backward

"""Random arguments for every operation, at any size. Both suites draw on them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from minibert import ops
from minibert.arrays import Array
from minibert.ops.feed_forward import ACTIVATIONS
from minibert.parameters import Parameter


class Case(NamedTuple):
    name: str  # the operation's, then any variant's
    function: Callable[..., Any]
    args: tuple[Any, ...]


@dataclass(frozen=True)
class Sizes:
    lengths: tuple[int, ...] = (3, 1, 4)
    heads: int = 2
    head_size: int = 3
    wide: int = 7  # F, V, and the number of classes
    spread: float = 1.0  # of the logits


def operation_cases(sizes: Sizes, seed: int = 0) -> Iterator[Case]:
    rng = np.random.default_rng(seed)
    lengths, a, d, f = np.array(sizes.lengths), sizes.heads, sizes.head_size, sizes.wide
    b, t, n, h = len(lengths), max(sizes.lengths), sum(sizes.lengths), a * d

    def x(*shape: int) -> Array:
        return rng.standard_normal(shape)

    def dense(inputs: int, outputs: int) -> ops.Dense:
        return ops.Dense(Parameter(x(outputs, inputs) / inputs**0.5), Parameter(x(outputs)))

    def noise(*shape: int) -> ops.Noise:
        return ops.Noise(0.25, rng.integers(2**32, size=shape, dtype=np.uint32))

    def case(operation: str, *args: Any, variant: str = "", **options: Any) -> Case:
        function = getattr(ops, operation)
        name = f"{operation}, {variant}" if variant else operation
        return Case(name, partial(function, **options) if options else function, args)

    norm = ops.Norm(Parameter(x(h)), Parameter(x(h)), 1e-12)
    logits, qkv = sizes.spread * x(n, f), sizes.spread**0.5 * x(n, 3 * h)
    mask = rng.random((b, 1, t, t)) < 0.7
    mask[0, 0, 0] = False  # a query that may look nowhere

    yield case("matmul", x(n, h), x(h, f))
    yield case("matmul", x(b, a, t, d), x(b, a, d, f), variant="batched")
    yield case("linear", x(n, h), *dense(h, f))
    yield case("embedding", rng.integers(f, size=n + f), Parameter(x(f, h)))  # with repeats
    yield case("take_rows", x(n, h), rng.integers(n, size=n + 1))
    yield case("softmax", logits)
    yield case("softmax", sizes.spread * x(b, a, t, t), variant="batched")
    yield case("layer_norm", x(n, h) + 3, *norm)
    for activation in ACTIVATIONS:
        yield case(activation, 2 * logits)
        yield case(
            "feed_forward", x(n, h), dense(h, f), dense(f, h), activation, variant=activation
        )
    yield case("dropout", x(n, h), noise(n))
    yield case("cross_entropy", logits, rng.integers(f, size=n), n + 3)
    yield case("squared_error", x(n, 1), targets=x(n, 1).astype(np.float16))
    q, k, v = x(3, b, a, t, d)
    yield case("scaled_dot_product_attention", q, k, v, mask, noise(b, a, t))
    yield case("attention", qkv, lengths, a, noise(n))
    yield case("attention", qkv, lengths, a, variant="no dropout")
    yield case("attention", qkv, lengths, a, noise(n), variant="causal", causal=True)
    yield case("attention", qkv, lengths, a, noise(n), variant="masked", mask=mask)
    yield case("add_and_norm", x(n, h), x(n, h), norm, noise(n))
    yield case("add_and_norm", x(n, h), x(n, h), norm, variant="no dropout")
    yield case("local_attention", qkv, lengths, a, 1 + t // 5, noise(n))
    yield case("rotary", x(n, 6 * h), rng.integers(8192, size=n), a, 100)  # heads of an even size
    yield case("geglu", 2 * sizes.spread * x(n, 2 * f))
    yield case("sigmoid_cross_entropy", logits, targets=x(n, f) > 0, count=n * f + 3)

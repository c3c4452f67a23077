"""The inside of the matrix product C = A B, on one core.

A core can multiply far faster than it can fetch. So it keeps a 6 x WIDE tile of C in registers,
and each number that it loads is used many times: a row of B six times, an element of A WIDE times.
B is first packed into panels of WIDE columns, which the innermost loop reads straight through.
"""

from typing import Any

from minibert_kernels.cpu.compiler import helper, inlined, variant
from minibert_kernels.cpu.machine import LANES, WIDE
from minibert_kernels.cpu.simd import (
    Floats,
    load,
    load_wide,
    prefetch,
    splat,
    store,
    transpose_square,
)

ROWS = 6
OVERWRITE, ADD, BIAS = range(3)  # what a tile's sums start from: nothing, C itself, or a bias


@helper
def pack(panels: Floats, stride: int, b: Floats, down: int, across: int, k: int, n: int) -> None:
    """Copy B, whose [p, j] is b[p * down + j * across], into (k, WIDE) panels `stride` apart.

    One of the two steps is 1. The last panel is filled out with zeros.
    """
    if across == 1:
        for p in range(k):
            for j in range(0, n, WIDE):
                prefetch(b + ((p + 8) * down + j))
                row = load_wide(b + (p * down + j), n - j)
                store(panels + (j // WIDE * stride + p * WIDE), row, WIDE)
        return
    for j in range(0, (n + WIDE - 1) // WIDE * WIDE, LANES):
        to = panels + (j // WIDE * stride + j % WIDE)
        squares = k - k % LANES if j + LANES <= n else 0
        for p in range(0, squares, LANES):
            transpose_square(to + p * WIDE, WIDE, b + (j * across + p), across)
        for p in range(squares, k):
            store(to + p * WIDE, splat(0), LANES)
        for lane in range(min(LANES, n - j)):
            for p in range(squares, k):
                to[p * WIDE + lane] = b[(j + lane) * across + p]


def _tile_function(fetch: Any, width: int) -> Any:
    @inlined
    @variant(width)
    def put(c: Floats, sums: Any, n: int, start: int, bias: Floats) -> None:
        if start != OVERWRITE:
            sums += fetch(c if start == ADD else bias, n)
        store(c, sums, n)

    @helper
    @variant(width)
    def tile(
        c: Floats, c_down: int, a: Floats, down: int, across: int, panel: Floats,
        m: int, n: int, k: int, start: int, bias: Floats, ahead: Floats, pace: int,
    ) -> None:  # fmt: skip
        # Rows past the end repeat the last one, and are not stored.
        a1, a2 = a + min(1, m - 1) * down, a + min(2, m - 1) * down
        a3, a4, a5 = a + min(3, m - 1) * down, a + min(4, m - 1) * down, a + min(5, m - 1) * down
        c0 = c1 = c2 = c3 = c4 = c5 = fetch(panel, 0)  # zeros
        for i in range(m):
            for j in range(0, width, 16):
                prefetch(c + (i * c_down + j))
        if m > 4:
            for p in range(k):
                prefetch(ahead + p * pace)
                b, at = fetch(panel + p * WIDE, width), p * across
                c0, c1, c2 = c0 + a[at] * b, c1 + a1[at] * b, c2 + a2[at] * b
                c3, c4, c5 = c3 + a3[at] * b, c4 + a4[at] * b, c5 + a5[at] * b
        else:
            for p in range(k):
                prefetch(ahead + 2 * p * pace)
                prefetch(ahead + (2 * p + 1) * pace)
                b, at = fetch(panel + p * WIDE, width), p * across
                c0, c1, c2, c3 = c0 + a[at] * b, c1 + a1[at] * b, c2 + a2[at] * b, c3 + a3[at] * b
        put(c, c0, n, start, bias)
        if m > 1:
            put(c + c_down, c1, n, start, bias)
        if m > 2:
            put(c + 2 * c_down, c2, n, start, bias)
        if m > 3:
            put(c + 3 * c_down, c3, n, start, bias)
        if m > 4:
            put(c + 4 * c_down, c4, n, start, bias)
        if m > 5:
            put(c + 5 * c_down, c5, n, start, bias)

    return tile


_wide_tile, _narrow_tile = _tile_function(load_wide, WIDE), _tile_function(load, LANES)


@helper
def multiply(
    c: Floats, c_down: int, a: Floats, down: int, across: int, panels: Floats, stride: int,
    m: int, n: int, k: int, start: int, bias: Floats, ahead: int,
) -> None:  # fmt: skip
    """An (m, k) A, whose [i, p] is a[i * down + p * across], times a packed (k, n) B.

    Meanwhile, fetch the panels that lie `ahead` floats further on, a share with each row of tiles.
    """
    pace = min(16, WIDE // ((m + ROWS - 1) // ROWS) + 1) if ahead else 0
    for i in range(0, m, ROWS):
        rows = min(ROWS, m - i)
        for j in range(0, n, WIDE):
            to, panel = c + (i * c_down + j), panels + j // WIDE * stride
            later = panel + (ahead + i // ROWS * pace * k)
            if n - j > WIDE // 2:
                _wide_tile(
                    to, c_down, a + i * down, down, across, panel,
                    rows, n - j, k, start, bias + j, later, pace,
                )  # fmt: skip
                continue
            for lane in range(0, n - j, LANES):
                _narrow_tile(
                    to + lane, c_down, a + i * down, down, across, panel + lane,
                    rows, n - j - lane, k, start, bias + (j + lane), later, pace,
                )  # fmt: skip

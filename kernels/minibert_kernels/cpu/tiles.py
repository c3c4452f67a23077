"""The inside of the matrix product C = A B, on one core.

A core can multiply far faster than it can fetch. So it keeps a 6 x WIDE tile of C in registers,
and each number that it loads is used many times: a row of B six times, an element of A WIDE times.
B is first packed into panels of WIDE columns, which the innermost loop reads straight through. A is
read where it lies.
"""

from typing import Any

from minibert_kernels.cpu.compiler import helper, inlined, variant
from minibert_kernels.cpu.machine import LANES, WIDE
from minibert_kernels.cpu.simd import (
    Floats,
    load,
    load_double,
    load_wide,
    prefetch,
    splat,
    store,
    transpose_square,
)

ROWS = 6
LINE = 16  # floats in a cache line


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


def multiplier(add_product: Any, label: str) -> tuple[Any, Any]:
    """Make `multiply` and `stream` from the step that differs between precisions: sums + a * b."""
    wide_tile = _tile_function(add_product, load_wide, WIDE, f"{label}_wide")
    double_tile = _tile_function(add_product, load_double, 2 * LANES, f"{label}_double")
    narrow_tile = _tile_function(add_product, load, LANES, f"{label}_narrow")

    @helper
    @variant(label)
    def multiply(
        c: Floats, c_down: int, a: Floats, down: int, across: int, panels: Floats, stride: int,
        m: int, n: int, k: int, add: bool,
    ) -> None:  # fmt: skip
        """An (m, k) A, whose [i, p] is a[i * down + p * across], times a packed (k, n) B.

        Meanwhile, each tile in a row of them fetches its share of the six rows of A that come next.
        """
        share = (ROWS - 1) // ((n + WIDE - 1) // WIDE) + 1
        for i in range(0, m, ROWS):
            rows, own = min(ROWS, m - i), a + i * down
            for j in range(0, n, WIDE):
                to, panel = c + (i * c_down + j), panels + j // WIDE * stride
                later = own + (ROWS + min(j // WIDE * share, ROWS - share)) * down, share, down
                if n - j > WIDE // 2:
                    wide_tile(to, c_down, own, down, across, panel, rows, n - j, k, add, later)
                elif n - j > LANES:
                    double_tile(to, c_down, own, down, across, panel, rows, n - j, k, add, later)
                else:
                    narrow_tile(to, c_down, own, down, across, panel, rows, n - j, k, add, later)

    @helper
    @variant(label)
    def stream(
        c: Floats, c_down: int, a: Floats, down: int, panel: Floats,
        m: int, n: int, k: int, add: bool,
    ) -> None:  # fmt: skip
        """The same for one panel of a B that was packed long ago, and so has left the cache.

        Here each tile fetches its share of the panel that comes next.
        """
        share = min((WIDE - 1) // ((m + ROWS - 1) // ROWS) + 1, LINE)
        for i in range(0, m, ROWS):
            later = panel + k * (WIDE + i // ROWS * share), share, (k // share + 1) * share
            rows = min(ROWS, m - i)
            wide_tile(c + i * c_down, c_down, a + i * down, down, 1, panel, rows, n, k, add, later)

    return multiply, stream


def _tile_function(add_product: Any, fetch: Any, width: int, label: str) -> Any:
    @inlined
    @variant(label)
    def put(c: Floats, sums: Any, n: int, add: bool) -> None:
        store(c, sums + fetch(c, n) if add else sums, n)

    @helper
    @variant(label)
    def tile(
        c: Floats, c_down: int, a: Floats, down: int, across: int, panel: Floats,
        m: int, n: int, k: int, add: bool, later: tuple[Floats, int, int],
    ) -> None:  # fmt: skip
        """`later` is what to fetch meanwhile: a start, a number of runs, and their distance."""
        # Rows past the end repeat the last one, and are not stored.
        a1, a2 = a + min(1, m - 1) * down, a + min(2, m - 1) * down
        a3, a4, a5 = a + min(3, m - 1) * down, a + min(4, m - 1) * down, a + min(5, m - 1) * down
        c0 = c1 = c2 = c3 = c4 = c5 = fetch(panel, 0)  # zeros
        for i in range(m):
            for j in range(0, width, LINE):
                prefetch(c + (i * c_down + j))
        start, share, gap = later
        run = k // share + 1
        for row in range(share):
            ahead = start + row * gap
            for p in range(row * run, min((row + 1) * run, k)):
                prefetch(ahead)
                b, at, ahead = fetch(panel + p * WIDE, width), p * across, ahead + share
                c0, c1 = add_product(c0, a[at], b), add_product(c1, a1[at], b)
                c2, c3 = add_product(c2, a2[at], b), add_product(c3, a3[at], b)
                c4, c5 = add_product(c4, a4[at], b), add_product(c5, a5[at], b)
        put(c, c0, n, add)
        if m > 1:
            put(c + c_down, c1, n, add)
        if m > 2:
            put(c + 2 * c_down, c2, n, add)
        if m > 3:
            put(c + 3 * c_down, c3, n, add)
        if m > 4:
            put(c + 4 * c_down, c4, n, add)
        if m > 5:
            put(c + 5 * c_down, c5, n, add)

    return tile


@inlined
def _add_product(sums: Any, a: float, b: Any) -> Any:
    return sums + a * b


multiply, _ = multiplier(_add_product, "floats")

import numpy as np

from minibert.arrays import Array, Backward
from minibert.swapping import swappable


@swappable
def rotary(qkv: Array, positions: Array, heads: int, base: float = 10000) -> tuple[Array, Backward]:
    """Turn each query and key by angles that grow with its position (Su et al., 2021).

    qkv is (N, 3H), as `attention` takes it. Features i and i + D/2 of a head are a point in a
    plane, and plane i turns by position / base^(2i/D). The product of a turned query and a turned
    key depends on the difference of their angles, so attention sees how far apart two tokens are,
    and not where they are. The values stay as they were.
    """
    n, d = len(qkv), qkv.shape[1] // (3 * heads)
    angles = positions[:, None, None] / base ** (np.arange(0, d, 2) / d)  # (N, 1, D/2)
    cos, sin = (np.asarray(x, qkv.dtype, like=qkv) for x in (np.cos(angles), np.sin(angles)))

    def turn(x: Array, sin: Array) -> Array:
        x = x.reshape(n, 3 * heads, d)
        a, b = np.split(x[:, : 2 * heads], 2, axis=2)  # each (N, 2A, D/2)
        turned = np.concatenate([a * cos - b * sin, a * sin + b * cos], axis=2)
        return np.concatenate([turned, x[:, 2 * heads :]], axis=1).reshape(n, -1)

    def backward(dy: Array) -> Array:
        return turn(dy, -sin)  # a rotation's transpose is the rotation back

    return turn(qkv, sin), backward

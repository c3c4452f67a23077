import numpy as np

from minibert.arrays import Array, Backward
from minibert.ops.attention import attention
from minibert.randomness import Noise
from minibert.swapping import swappable


@swappable
def local_attention(
    qkv: Array, lengths: Array, heads: int, reach: int, noise: Noise | None = None
) -> tuple[Array, Backward]:
    """`attention` in a sliding window: each token sees itself, and `reach` tokens on either side.

    Here that is only a mask (Beltagy et al., 2020). A kernel skips what the mask hides, and so its
    work grows with T instead of T^2.
    """
    places = np.arange(lengths.max())
    return attention(qkv, lengths, heads, noise, mask=abs(places[:, None] - places) <= reach)

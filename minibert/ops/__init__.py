"""The differentiable operations. Each returns its output and its backward.

An operation never modifies its inputs or `dy`, and adds parameter gradients into `.grad`.
The legend of shapes is in `minibert/arrays.py`.
"""

from minibert.ops.add_and_norm import add_and_norm
from minibert.ops.attention import attention, scaled_dot_product_attention
from minibert.ops.cross_entropy import cross_entropy
from minibert.ops.dropout import dropout
from minibert.ops.embedding import embedding
from minibert.ops.feed_forward import ACTIVATIONS, feed_forward
from minibert.ops.geglu import geglu
from minibert.ops.gelu import gelu
from minibert.ops.gelu_tanh import gelu_tanh
from minibert.ops.layer_norm import Norm, layer_norm
from minibert.ops.linear import Dense, linear
from minibert.ops.local_attention import local_attention
from minibert.ops.matmul import matmul
from minibert.ops.relu import relu
from minibert.ops.rotary import rotary
from minibert.ops.rows import take_rows
from minibert.ops.sigmoid_cross_entropy import sigmoid_cross_entropy
from minibert.ops.softmax import softmax
from minibert.ops.squared_error import squared_error
from minibert.ops.tanh import tanh
from minibert.randomness import Noise

NONLINEARITIES = (*ACTIVATIONS, "geglu")  # whose outputs are a feed-forward network's "units"
# These take (qkv, lengths, heads, ...), and can record their weights.
ATTENTIONS = ("attention", "minibert.relative_attention", "minibert.xl_attention")

__all__ = [
    "Dense",
    "Noise",
    "Norm",
    "add_and_norm",
    "attention",
    "cross_entropy",
    "dropout",
    "embedding",
    "feed_forward",
    "geglu",
    "gelu",
    "gelu_tanh",
    "layer_norm",
    "linear",
    "local_attention",
    "matmul",
    "relu",
    "rotary",
    "scaled_dot_product_attention",
    "sigmoid_cross_entropy",
    "softmax",
    "squared_error",
    "take_rows",
    "tanh",
]

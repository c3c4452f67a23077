"""The one legend of shapes, and the types that every operation shares.

B  sequences in the batch      H  hidden size         F  feed-forward size
T  the longest one's length    A  attention heads     L  layers
N  tokens in the batch         D  head size, H / A    V  vocabulary size

An operation returns its output and its `backward`, a function that remembers what the forward pass
computed. `dx` is always the gradient of the loss with respect to `x`, and has the shape of `x`.

A backward returns the gradients of its inputs. Those of its weights it adds into their `.grad`: a
weight is a `Parameter`, with a `.value` and a `.grad` of the same shape. `.value` is read-only,
except inside `with parameter.edit() as value:`. `Parameters(shapes)` makes a model's, by name, as
zeros. They lie end to end in one long Parameter, `.flat`, and `span_of(parameter)` is one's slice.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

from numpy.typing import NDArray
from typing_extensions import TypeVar

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]

Gradient = TypeVar("Gradient", default=Array)

# Takes the gradient of an operation's output, and returns those of its inputs: one array, unless
# brackets say otherwise. `Backward[None]` is for inputs that have no gradient, such as token ids.
Backward: TypeAlias = Callable[[Array], Gradient]
# The same for a loss, whose output is one number. Backpropagation starts with `backward(1.0)`.
LossBackward: TypeAlias = Callable[[float], Gradient]

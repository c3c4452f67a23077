"""What each precision means on a GPU of a given age."""

from typing import NamedTuple


class Precision(NamedTuple):
    rounding: str  # of the inputs of a product
    element: str  # how attention and the fused operations store their activations


FLOAT32, TF32 = Precision("float32", "float32"), Precision("tf32", "float32")
FLOAT16, BFLOAT16 = Precision("float16", "float16"), Precision("bfloat16", "bfloat16")


def precisions(sm: int) -> dict[str, Precision]:
    """By the names that users give them. `sm` is the compute capability, such as 75 for a T4."""
    if sm >= 80:
        return {"float32": FLOAT32, "tf32": TF32, "mixed": BFLOAT16, "float16": FLOAT16}
    if sm >= 75:
        return {"float32": FLOAT32, "mixed": FLOAT16, "float16": FLOAT16}
    return {"float32": FLOAT32}

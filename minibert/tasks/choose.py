"""Pick the best of several endings (section 4.4): SWAG.

Each choice is paired with the prompt, as a sequence of its own, and `classify`'s head gives it one
score. The softmax runs over a question's choices.
"""

from minibert.arrays import Array, Backward, LossBackward
from minibert.ops import cross_entropy
from minibert.ops.rows import pad, unpad


def choice_scores(logits: Array, choices: Array) -> tuple[Array, Backward]:
    """From (B, 1) to a row for each question. `choices` says how many sequences each one has."""
    scores = pad(logits[:, 0], choices, fill=-1e30)  # a choice that is not there gets no share
    return scores, lambda dscores: unpad(dscores, choices)[:, None]


def choice_loss(
    logits: Array, choices: Array, right: Array, count: int
) -> tuple[Array, LossBackward]:
    """-log of the probability of each question's right choice."""
    scores, scores_backward = choice_scores(logits, choices)
    loss, loss_backward = cross_entropy(scores, right, count)
    return loss, lambda dloss: scores_backward(loss_backward(dloss))

"""The tasks as a user meets them: from files and labels to the textbook's heads and losses, and on
to predictions, scores and figures."""

# Each registers itself.
from minibert.workflows.tasks import choose, classify, qa, regress, retrieve, seq2seq, tag  # noqa: F401

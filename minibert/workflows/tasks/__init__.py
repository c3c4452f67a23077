"""The tasks as a user meets them: from files and labels to the textbook's heads and losses, and on
to predictions, scores and figures."""

from minibert.workflows.tasks import choose, classify, qa, regress, tag  # noqa: F401 (they register)

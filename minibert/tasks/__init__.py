"""One task a file: examples, to a batch, to a loss, to predictions, to a score."""

from minibert.tasks import choose, classify, qa, regress, tag  # noqa: F401 (each registers itself)

"""What the book's notebooks share, so that one of them can run alone: data, checks and drawings."""

from minibert.book.arrays import matrices, matrix, shapes
from minibert.book.checking import check
from minibert.book.data import documents, examples
from minibert.book.diagrams import diagram, token_rows
from minibert.book.display import setup, table
from minibert.book.experiments import experiment
from minibert.book.overview import model_map

__all__ = [
    "check",
    "diagram",
    "documents",
    "examples",
    "experiment",
    "matrices",
    "matrix",
    "model_map",
    "setup",
    "shapes",
    "table",
    "token_rows",
]

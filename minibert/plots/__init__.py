"""Figures. Each function returns a matplotlib Figure, and loads matplotlib only when called."""

from minibert.plots.results import confusion_matrix, scatter, training_curves
from minibert.plots.style import save

__all__ = ["confusion_matrix", "save", "scatter", "training_curves"]

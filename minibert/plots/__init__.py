"""Figures. Each function returns a matplotlib Figure, and loads matplotlib only when called."""

from minibert.plots.attention import attention_heatmap, attention_lines
from minibert.plots.page import attention_page
from minibert.plots.results import confusion_matrix, scatter, training_curves
from minibert.plots.saving import save
from minibert.plots.shading import shaded_page, shaded_text
from minibert.plots.vectors import embedding_map, gradient_flow

__all__ = [
    "attention_heatmap",
    "attention_lines",
    "attention_page",
    "confusion_matrix",
    "embedding_map",
    "gradient_flow",
    "save",
    "scatter",
    "shaded_page",
    "shaded_text",
    "training_curves",
]

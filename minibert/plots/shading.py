"""A text with each token shaded by its score, as a picture or a page."""

import html
import unicodedata
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from minibert.messages import MinibertError, printable
from minibert.plots.page import Page
from minibert.plots.style import BLUE, RED, new_figure, short

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_COLUMNS = 84  # characters on a line
_DEEPEST = 0.65  # opacity, under which black stays legible


def shaded_text(explanation: Mapping[str, Any]) -> "Figure":
    """What `explain` returns: each token over its score, blue for the label and red against it."""
    shades, title = _shades(explanation)
    cells, left, line = [], 0.0, 0
    for token, score, colour, opacity in shades:
        word, number = short(token), f"{score:+.2g}" if abs(score) >= 0.1 else f"{score:+.2f}"
        letters = sum(1 + (unicodedata.east_asian_width(char) in "WF") for char in word)
        width = max(letters, 0.75 * len(number)) + 1.4
        left, line = (0, line + 1) if left + width > _COLUMNS else (left, line)
        cells.append((left, line, width, word, number, colour, opacity))
        left += width
    with new_figure(7.4, 0.55 + 0.5 * (line + 1)) as figure:
        axes = figure.subplots()
        for left, row, width, word, number, colour, opacity in cells:
            axes.barh(row, width - 0.3, 0.5, left, color=colour, alpha=opacity)
            middle = left + (width - 0.3) / 2
            fonts = ["DejaVu Sans Mono", *axes.title.get_fontfamily()]
            axes.text(middle, row, word, ha="center", va="center", family=fonts)
            axes.text(middle, row + 0.3, number, ha="center", va="top", size=7.5, color="0.3")
        axes.set(xlim=(0, _COLUMNS), ylim=(line + 0.6, -0.35))
        axes.set_title(title, loc="left")
        axes.axis("off")
    return figure


def shaded_page(explanation: Mapping[str, Any]) -> Page:
    """The same as a page, on which each token shows its score when you point at it."""
    shades, title = _shades(explanation)
    spans = " ".join(
        f'<span style="background: {colour}{round(255 * opacity):02x}" title="{score:+.3g}" '
        f'class="{"against" * (score < 0)}">{html.escape(printable(token))}</span>'
        for token, score, colour, opacity in shades
    )
    style = (
        "body {font: 17px/2 system-ui, sans-serif; max-width: 46em; margin: 1em; color: #000; "
        "background: #fff} span {padding: 3px} .against {text-decoration: underline dotted}"
    )
    page = (
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>Explanation</title>'
        f"<style>{style}</style><p>{html.escape(title)} Point at a token for its score.</p>"
        f"<p>{spans}</p></html>\n"
    )
    return Page(page, 130 + 34 * (len(shades) // 10), "Explanation")


def _shades(explanation: Mapping[str, Any]) -> tuple[list[tuple[str, float, str, float]], str]:
    tokens, scores = explanation["tokens"], np.asarray(explanation["scores"], float)
    if scores.shape != (len(tokens),) or not len(tokens) or not np.isfinite(scores).all():
        raise MinibertError("An explanation needs some tokens, and one finite score for each.")
    opacities = _DEEPEST * abs(scores) / (abs(scores).max() or 1)
    colours = [BLUE if score >= 0 else RED for score in scores]
    label = explanation.get("label")
    what = "the score" if label is None else f"the logit of {short(label, 30)}"
    return list(
        zip(tokens, scores.tolist(), colours, opacities)
    ), f"Blue raises {what}, and red lowers it."

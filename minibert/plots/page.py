"""Every head of every layer, as one interactive page that needs nothing but itself."""

import base64
import html
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from minibert.messages import printable
from minibert.plots.attention import checked

_ROW = 22  # pixels, as in page.html


@dataclass(frozen=True, repr=False)
class Page:
    """A notebook shows it, and `plots.save` writes it."""

    html: str
    _height: int
    _title: str = "Attention"

    def _repr_html_(self) -> str:
        return (
            f'<iframe title="{self._title}" sandbox="allow-scripts" '
            f'srcdoc="{html.escape(self.html)}" '
            f'style="width: 100%; height: {self._height}px; border: 0"></iframe>'
        )

    def __repr__(self) -> str:
        what = "attention weights" if self._title == "Attention" else "shaded tokens"
        return f"An interactive page of {what}. Run the cell to see it."


def attention_page(tokens: Sequence[str], weights: ArrayLike) -> Page:
    """A page for (L, A, T, T) weights: choose a layer and a head, and point at a token."""
    found = checked(tokens, weights, (4,))
    data = {
        "tokens": [printable(token) for token in tokens],
        "layers": found.shape[0],
        "heads": found.shape[1],
        "weights": base64.b64encode(np.rint(found * 255).astype(np.uint8).tobytes()).decode(),
    }
    # Without a "<", no token can end the script element that holds it.
    text = json.dumps(data).replace("<", "\\u003c")
    template = Path(__file__).with_name("page.html").read_text(encoding="utf-8")
    return Page(template.replace("{{data}}", text), _ROW * len(tokens) + 130)

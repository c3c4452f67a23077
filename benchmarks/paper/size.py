"""Section 5.2: is a larger model better, even on a task with few labels?

Ours have equal compute, so the larger reads less. Google's read the same text, as in the paper.
"""

import comparing
import tuning
from report import report

WIDTHS = 64, 192, 384

if __name__ == "__main__":
    sizes = {h: {"hidden_size": h, "heads": h // 64, "feed_forward_size": 3 * h} for h in WIDTHS}
    sides = comparing.with_best_rates(
        {f"H={h}": comparing.at_equal_compute(**size) for h, size in sizes.items()}
    )
    published = {"Google's Tiny": "tiny", "Google's base": "base"}
    columns = {
        "Held-out loss": comparing.held_out(sides) | comparing.neighbours(),
        "Tags, 200 sentences": comparing.fine_tuned(sides | published, tuning.FEW_TAGS),
    }
    report("size", "A model's size", columns, sides)

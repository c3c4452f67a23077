"""Appendix C.2: does it matter how many of the chosen tokens are [MASK], random or unchanged?"""

import comparing
import tuning
from report import report

MIXTURES = (1.0, 0.0), comparing.BASE.mixture, (0.8, 0.1), (0.0, 1.0)

if __name__ == "__main__":
    sides = comparing.with_best_rates(
        {
            f"{a:.0%} masks, {b:.0%} random": comparing.at_equal_compute(mixture=(a, b))
            for a, b in MIXTURES
        }
    )
    columns = {
        "Tags, fine-tuned": comparing.fine_tuned(sides, tuning.TAGS),
        "Tags, frozen": comparing.fine_tuned(sides, tuning.TAGS._replace(frozen=True)),
    }
    report("mixtures", "How the chosen tokens are hidden", columns, sides)

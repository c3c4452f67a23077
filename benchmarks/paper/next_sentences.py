"""Section 5.1: does guessing whether one text follows another help with pairs of texts?"""

import comparing
import tuning
from report import report

if __name__ == "__main__":
    paired = comparing.at_equal_compute(paired=True)
    sides = comparing.with_best_rates({"Masks alone": comparing.BASE, "With pairs": paired})
    learned = comparing.held_out({"With pairs": sides["With pairs"]}, "next_sentence_accuracy")
    columns = {
        "Next-sentence accuracy": learned,
        "Held-out loss": comparing.held_out(sides) | comparing.neighbours(),
        "STS-B, Spearman": comparing.fine_tuned(sides, tuning.SIMILARITY),
    }
    report("next_sentences", "With and without next sentences", columns, sides)

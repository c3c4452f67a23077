"""Section 5.3: do a frozen model's features come close to fine-tuning all of it?"""

import comparing
import tuning
from report import report

if __name__ == "__main__":
    sides = comparing.with_best_rates({"Pretrained": comparing.BASE})
    columns = {
        f"{name}, {how}": comparing.fine_tuned(
            sides | {"Google's Tiny": "tiny"}, test._replace(frozen=how == "frozen")
        )
        for name, test in {"200 sentences": tuning.FEW_TAGS, "All sentences": tuning.TAGS}.items()
        for how in ("fine-tuned", "frozen")
    }
    report("features", "Tagging from frozen features, or by fine-tuning", columns, sides)

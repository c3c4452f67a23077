"""Do the words that `explain` blames matter? Delete them, and see, for docs/explaining.md.

The model is DistilBERT for SST-2, on the first 100 dev sentences of six words or more.
"""

import numpy as np

import minibert
from minibert.messages import progress

MODEL, COUNT, DELETED = "distilbert/distilbert-base-uncased-finetuned-sst-2-english", 100, 3


def main() -> None:
    model, rng = minibert.load(MODEL), np.random.default_rng(0)
    texts = [example.text.split() for example in minibert.read_data("classify", "sst2", "dev")]
    changed, errors = {"integrated-gradients": [], "occlusion": [], "random": []}, []
    for words in progress([words for words in texts if len(words) >= 6][:COUNT]):
        owners = [i for i, word in enumerate(words) for _ in model.tokenizer.pieces(word)]
        (answer,) = minibert.predict(model, " ".join(words))
        for method, outcomes in changed.items():
            scores = rng.random((10, len(words)))
            if method != "random":
                found = minibert.explain(model, " ".join(words), method=method)
                scores = [np.bincount(owners, found["scores"][1:-1], len(words))]
                errors += [found["error"]] if method != "occlusion" else []
            shorter = [" ".join(np.delete(words, np.argsort(x)[-DELETED:])) for x in scores]
            outcomes += [x["label"] != answer["label"] for x in minibert.predict(model, shorter)]
    for method, outcomes in changed.items():
        print(f"{method}: the answer changes for {np.mean(outcomes):.1%}")
    print(f"The sums' errors: median {np.median(errors):.2%}, largest {max(errors):.2%}")


if __name__ == "__main__":
    with minibert.use("cpu"):
        main()

"""What is cross-attention worth? A tiny T5 learns English to German from `multi30k` alone.

Its twin's decoder sees only the mean of the encoder's states: one vector for the whole source, as
in the translators that came before attention. Both take three epochs at the same learning rate.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import lab  # noqa: F401 (quietens the log)
import numpy as np
from report import report
from small_runs import columns_of

import minibert
from minibert import Array, Batch, ops
from minibert.model.bert import States
from minibert.ops.mean_rows import mean_rows
from minibert.relatives.t5 import T5, t5_stack


def averaged(batch: Batch, weights: Any, config: minibert.Config) -> States:
    states, stack_backward = t5_stack(batch, weights, config)
    mean, mean_backward = mean_rows(states[-1], batch.lengths)
    top, rows_backward = ops.take_rows(mean, np.repeat(np.arange(len(mean)), batch.lengths))

    def backward(dstates: Mapping[int, Array]) -> None:
        last = config.layers
        stack_backward({**dstates, last: mean_backward(rows_backward(dstates[last]))})

    return [*states[:-1], top], backward


def translated(has_attention: bool, seed: int) -> dict[str, float]:
    train = list(minibert.read_data("seq2seq", "multi30k"))
    tokenizer = minibert.learn_vocabulary((x for e in train for x in (e.text, e.label)), 4000)
    architecture = T5 if has_attention else T5.variant("averaged", forward=averaged)
    size = replace(minibert.Config.of_size("tiny", vocab_size=len(tokenizer)), heads=4)
    model = minibert.Model.create(size, tokenizer, architecture=architecture, seed=seed)
    settings = minibert.Settings(epochs=3, lr=3e-3, dropout=0, max_length=64, seed=seed)
    options = {"model": model, "dev": "multi30k", "settings": settings}
    scores = minibert.finetune("seq2seq", train, **options).metrics
    return {"BLEU": scores["bleu"], "copying": scores["bleu_baseline"]}


if __name__ == "__main__":
    columns = columns_of(translated, {"Cross-attention": True, "One vector": False})
    columns["BLEU"]["Copying the source"] = columns.pop("copying")["One vector"][:1]
    report("t5", "English to German, with cross-attention and without", columns, {})

"""Remake `pocket`, the model that ships with the package. Run it again to go on after a stop."""

import json
import logging
import shutil

import lab
import numpy as np
from safetensors.numpy import load_file

import minibert
from minibert.checkpoints.hub import POCKET
from minibert.checkpoints.tensors import WEIGHTS, write_tensors
from minibert.checkpoints.tokenizer_files import TOKENIZER_FILES
from minibert.data.files import write_text
from minibert.workflows.corpora import held_out_passages
from minibert.workflows.grammar import TOKEN_COUNTS

SETTINGS = minibert.Settings(tokens=45_000_000, eval_every=1000, save_every=200, resume=True)

if __name__ == "__main__":
    logging.getLogger("minibert").setLevel("INFO")
    run = lab.MODELS / "pocket"
    if not (run / "results.json").exists():
        with minibert.use("cpu"):
            minibert.pretrain(
                ["wikipedia", "books"], recipe="laptop", output=run, settings=SETTINGS
            )
    for name in "config.json", "results.json", *TOKENIZER_FILES:
        shutil.copyfile(run / name, POCKET / name)
    halves = {name: x.astype(np.float16) for name, x in load_file(run / WEIGHTS).items()}
    write_tensors(POCKET / WEIGHTS, halves, {})

    text = lab.corpus()
    read = [text.passage(index)[0] for index in held_out_passages(text.documents, False)[0]]
    counts = np.bincount(np.concatenate(read), minlength=len(lab.tokenizer()))
    write_text(POCKET / TOKEN_COUNTS, json.dumps(counts.tolist()) + "\n")

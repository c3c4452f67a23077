"""RoBERTa (Liu et al., 2019): BERT, trained better.

Its lesson is a recipe, and the recipe is options of `pretrain`: no next-sentence task, fresh masks
on every pass, large batches, beta2 = 0.98, and much more text. The model differs in two details.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from minibert.architectures.architecture import Architecture, Shapes
from minibert.architectures.bert_files import BERT_FILES
from minibert.architectures.file_format import FileFormat
from minibert.architectures.masked_lm import MaskedLMAlone
from minibert.architectures.model import Model
from minibert.architectures.tensors import POSITIONS, bert_shapes, bert_weights
from minibert.messages import MinibertError
from minibert.model.batch import Batch
from minibert.model.bert import BertWeights, States, bert
from minibert.model.config import Config
from minibert.views import rows_from

FIRST_POSITION = 2  # its toolkit numbered the positions from just after the padding token's id


def roberta(batch: Batch, weights: BertWeights, config: Config) -> States:
    """With no task on pairs, it never learned a sentence B: only separators tell them apart."""
    return bert(replace(batch, segments=np.zeros_like(batch.segments)), weights, config)


def shapes(config: Config) -> Shapes:
    rows = FIRST_POSITION + config.positions
    return bert_shapes(config) | {POSITIONS: (rows, config.hidden_size)}


def weights(model: Model) -> BertWeights:
    embeddings, layers = bert_weights(model)
    used = rows_from(embeddings.positions, FIRST_POSITION)
    return BertWeights(embeddings._replace(positions=used), layers)


class RobertaFiles(FileFormat):
    """Its files count the unused positions, and some keep the pooler inside the classifier."""

    def read_config(self, stored: Mapping[str, Any]) -> dict[str, Any]:
        if stored.get("pad_token_id", 1) != FIRST_POSITION - 1:
            raise MinibertError(
                "A model of this kind whose pad_token_id is not 1 numbers its positions "
                "otherwise, which is not supported; choose another model."
            )
        config = Config(**super().read_config(stored))
        return vars(config) | {"positions": config.positions - FIRST_POSITION}

    def write_config(self, config: Config) -> dict[str, Any]:
        stored = super().write_config(replace(config, positions=config.positions + FIRST_POSITION))
        return stored | {"pad_token_id": FIRST_POSITION - 1}

    def our_name(self, name: str) -> str:
        name = name.replace("classifier.dense", "pooler.dense")
        return super().our_name(name.replace("classifier.out_proj", "classifier"))

    def their_name(self, name: str, task: str | None = None) -> str:
        if task in ("classify", "regress"):
            name = name.replace("classifier", "classifier.out_proj")
            name = name.replace("pooler.dense", "classifier.dense")
        return super().their_name(name)


FILES = RobertaFiles(
    "roberta",
    "Roberta",
    BERT_FILES.keys,
    renames={
        "cls.predictions.transform.LayerNorm": "lm_head.layer_norm",
        "cls.predictions.transform.dense": "lm_head.dense",
        "cls.predictions.": "lm_head.",
    },
    reads_segments=False,
    aliases={"roberta": "FacebookAI/roberta-base"},
)
ROBERTA = Architecture(
    "RoBERTa",
    forward=roberta,
    shapes=shapes,
    weights=weights,
    fit=lambda config: replace(config, segments=1, pooler_activation="tanh"),
    pretraining=MaskedLMAlone,
    files=(FILES,),
).register()

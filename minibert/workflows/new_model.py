"""A model to pretrain, with its heads."""

import numpy as np

from minibert.architectures import tensors
from minibert.architectures.architecture import body_shapes, pretraining_shapes
from minibert.architectures.model import Model, Purpose
from minibert.messages import MinibertError, listed, log
from minibert.model.config import Config
from minibert.text.tokenizer import Tokenizer
from minibert.training.budget import require_room_for_weights


def new_model(
    config: Config,
    tokenizer: Tokenizer,
    next_sentence: bool,
    seed: int,
    start: Model | None = None,
    kind: type[Model] = Model,
) -> Model:
    shapes = pretraining_shapes(kind.architecture, config)
    # A model that never reads segments tells A from B by the [SEP] between them.
    if next_sentence and config.segments < 2 and kind.architecture.pretraining.paired:
        raise MinibertError("This model has no segments for pairs; add --no-next-sentence.")
    if next_sentence:
        shapes |= tensors.sentence_shapes(config, 2, tensors.NEXT_SENTENCE)
    elif start and "pooler.dense.bias" in start.parameters:
        shapes |= tensors.pooler_shapes(config)  # unused here, but fine-tuning will want it
    require_room_for_weights(body_shapes(kind.architecture, config) | shapes)
    if start and (new := [name for name in shapes if name not in start.parameters]):
        log.info(f"New, untrained weights: {listed(new)}.")
    weights = start.parameters if start else None
    dtype = weights.flat.value.dtype if weights else np.dtype(np.float32)
    model = kind.create(config, tokenizer, shapes, start_from=weights, seed=seed, dtype=dtype)
    model.purpose = Purpose("pretrain")
    return model

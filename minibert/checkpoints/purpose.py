"""What a checkpoint is for: our own note in config.json, or what other people's files imply."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from minibert.architectures.file_format import CLASSES, FileFormat
from minibert.architectures.model import Model, Purpose
from minibert.architectures.tensors import NEXT_SENTENCE, TOKEN_BIAS
from minibert.arrays import Shape
from minibert.checkpoints.sentence_models import (
    MODEL_SETTINGS,
    MODULES,
    RECIPE,
    is_cross_encoder,
    modules_in,
)
from minibert.checkpoints.small_files import read_object
from minibert.messages import MinibertError, log, quoted
from minibert.text.internals import has_newer_settings

# Of the "minibert" entry in config.json. We write 2 only where a reader of 1 would go wrong.
FORMAT = 2
MULTI_LABEL = "multi_label"  # the option of a model that gives each label a probability of its own
_SEVERAL = "multi_label_classification"  # transformers' problem_type for that


def storable_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options as JSON can hold them: NumPy's arrays and numbers become lists and numbers."""
    stored: dict[str, Any] = {}
    for name, value in options.items():
        try:
            json.dumps(entry := _plain({name: value}), allow_nan=False)
        except (TypeError, ValueError, RecursionError) as error:
            raise MinibertError(
                f"The option {quoted(name)} cannot be saved ({error}); make it of strings, finite "
                "numbers, NumPy arrays, lists and dicts."
            ) from None
        stored |= entry
    return stored


def write_purpose(model: Model, names: FileFormat) -> dict[str, Any]:
    """The entries of config.json that say what the head is."""
    purpose, head, classes = model.purpose, "Model", {**CLASSES, **names.classes}
    if purpose.task in classes:
        head = classes[purpose.task]
    elif model.architecture.pretraining.left_to_right:
        head = "LMHeadModel"
    elif TOKEN_BIAS in model.parameters:
        head = "ForPreTraining" if f"{NEXT_SENTENCE}.bias" in model.parameters else "ForMaskedLM"
    options = storable_options(purpose.options)
    multi_label = purpose.task == "classify" and options.get(MULTI_LABEL)
    is_newer = multi_label or RECIPE in options or has_newer_settings(model.tokenizer)
    note = {"task": purpose.task, "max_length": purpose.max_length, "options": options}
    if len(model.tokenizer) < model.config.vocab_size:
        note["pieces"] = len(model.tokenizer)  # so that spare rows are not taken for damage
    stored: dict[str, Any] = {
        "architectures": [names.class_prefix + head],
        "minibert": {"format": FORMAT if is_newer else 1, **note},
    }
    if multi_label:
        stored["problem_type"] = _SEVERAL
    # transformers sizes a head by its labels, so a regression needs one too.
    one_score = head == CLASSES["regress"] and purpose.task != "classify"
    if labels := ("score",) if one_score else purpose.labels:
        stored["id2label"] = dict(enumerate(labels))
        stored["label2id"] = {label: index for index, label in enumerate(labels)}
    return _plain(stored)


def own_note(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Empty unless we were the last to save the model: transformers carries any entry along."""
    note = stored.get("minibert") or {}
    if note and note["format"] > FORMAT:
        raise MinibertError("This model was saved by a newer minibert; upgrade to open it.")
    return {} if "transformers_version" in stored else note


def is_sentence_model(folder: Path, stored: Mapping[str, Any]) -> bool:
    return bool(modules_in(folder)) and own_note(stored).get("task") in (None, "pretrain")


def is_retriever(model: Model) -> bool:
    """A task of the user's own may have the same name."""
    return model.purpose.task == "retrieve" and "pooling" in model.purpose.options


def read_purpose(
    folder: Path,
    stored: Mapping[str, Any],
    names: FileFormat,
    shapes: Mapping[str, Shape],
    outputs: int,
) -> Purpose:
    by_index = stored.get("id2label") or {}
    labels = tuple(str(by_index[str(index)]) for index in range(len(by_index)))
    problem = stored.get("problem_type")
    if _scores_by_sigmoid(folder, stored, outputs):
        problem = _SEVERAL
    architecture = (stored.get("architectures") or [""])[0]
    purpose = _implied(architecture, problem, labels, shapes, outputs)
    if note := stored.get("minibert"):
        task, options = note["task"], dict(note["options"])
        if not own_note(stored):  # it holds while the head is of the same kind
            is_choice = task == "choose" and task in names.classes and purpose.task == "regress"
            if task is None or not (task == purpose.task or is_choice):
                return purpose
            options.pop("pairs", None)  # it may have been trained on other data since
        if task == "classify" and (problem == _SEVERAL or options.get(MULTI_LABEL)):
            options[MULTI_LABEL] = problem == _SEVERAL
        labels = () if task in ("regress", "choose") else labels or purpose.labels
        return Purpose(task, labels, note["max_length"], options)
    return purpose


def _implied(
    architecture: str,
    problem: str | None,
    labels: tuple[str, ...],
    shapes: Mapping[str, Shape],
    outputs: int,
) -> Purpose:
    architecture = architecture.removesuffix("Simple")  # XLNet's has BERT's head for answers
    task = next((task for task, head in CLASSES.items() if architecture.endswith(head)), None)
    labels = labels or tuple(f"LABEL_{index}" for index in range(outputs))
    if task == "classify" and problem == _SEVERAL:
        return Purpose(task, labels, options={MULTI_LABEL: True})
    if task == "classify" and outputs == 1:
        return Purpose("regress")
    if task == "classify" and problem == "regression":
        return Purpose("multi-output regression", labels)  # which no built-in task decodes
    if task in ("classify", "tag"):
        return Purpose(task, labels)
    pretrained = TOKEN_BIAS in shapes or architecture.endswith(("LMHeadModel", "Generation"))
    return Purpose(task or ("pretrain" if pretrained else None))


def _scores_by_sigmoid(folder: Path, stored: Mapping[str, Any], outputs: int) -> bool:
    """Does a cross-encoder give each of several labels a sigmoid? Three places may say so."""
    settings = read_object(folder / MODEL_SETTINGS) if (folder / MODULES).exists() else {}
    function = (
        (is_cross_encoder(folder) and settings.get("activation_fn"))
        or (stored.get("sentence_transformers") or {}).get("activation_fn")
        or stored.get("sbert_ce_default_activation_function")
    )
    if not function or not outputs:
        return False
    name = function.rpartition(".")[2] if function.startswith("torch.") else function
    if name not in ("Identity", "Sigmoid", "Softmax"):
        raise MinibertError(
            f"{folder} has the activation_fn {quoted(function)}, which is not supported; set it to "
            "torch.nn.Identity there, and apply yours to the scores."
        )
    if name == "Sigmoid" and outputs == 1:
        log.info("The score is a logit, where this cross-encoder's activation_fn is its sigmoid.")
    return name == "Sigmoid" and outputs > 1


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {_plain(key): _plain(part) for key, part in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    return [_plain(part) for part in value] if isinstance(value, list | tuple) else value

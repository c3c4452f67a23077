"""What a checkpoint is for: our own note in config.json, or what other people's files imply."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from minibert.architectures.file_format import CLASSES, FileFormat
from minibert.architectures.model import Model, Purpose
from minibert.architectures.tensors import NEXT_SENTENCE, TOKEN_BIAS
from minibert.arrays import Shape
from minibert.checkpoints.tokenizer_files import read_object
from minibert.data.text_files import TextFile
from minibert.messages import MinibertError

FORMAT = 1  # of the "minibert" entry in config.json
_POOLINGS = {"cls_token": "cls", "mean_tokens": "mean", "max_tokens": "max"}


def write_purpose(model: Model, names: FileFormat) -> dict[str, Any]:
    """The entries of config.json that say what the head is."""
    purpose, head, classes = model.purpose, "Model", {**CLASSES, **names.classes}
    if purpose.task in classes:
        head = classes[purpose.task]
    elif model.architecture.pretraining.left_to_right:
        head = "LMHeadModel"
    elif TOKEN_BIAS in model.parameters:
        head = "ForPreTraining" if f"{NEXT_SENTENCE}.bias" in model.parameters else "ForMaskedLM"
    note = {"task": purpose.task, "max_length": purpose.max_length, "options": {**purpose.options}}
    stored: dict[str, Any] = {
        "architectures": [names.class_prefix + head],
        "minibert": {"format": FORMAT, **note},
    }
    # transformers sizes a head by its labels, so a regression needs one too.
    one_score = head == CLASSES["regress"] and purpose.task != "classify"
    if labels := ("score",) if one_score else purpose.labels:
        stored["id2label"] = dict(enumerate(labels))
        stored["label2id"] = {label: index for index, label in enumerate(labels)}
    return stored


def read_purpose(
    folder: Path, stored: Mapping[str, Any], shapes: Mapping[str, Shape], outputs: int
) -> Purpose:
    try:
        names = stored.get("id2label") or {}
        labels = tuple(str(names[str(index)]) for index in range(len(names)))
        if note := stored.get("minibert"):
            if note["format"] > FORMAT:
                raise MinibertError(f"{folder} was saved by a newer minibert; upgrade to open it.")
            labels = () if note["task"] in ("regress", "choose") else labels
            return Purpose(note["task"], labels, note["max_length"], dict(note["options"]))
        if (folder / "modules.json").exists():
            return _sentence_encoder(folder)
        architecture = (stored.get("architectures") or [""])[0]
        task = next((task for task, head in CLASSES.items() if architecture.endswith(head)), None)
    except (KeyError, TypeError, AttributeError) as error:
        raise MinibertError(f"{folder} has a malformed config ({error!r}).") from None
    if task == "classify" and stored.get("problem_type") == "multi_label_classification":
        task = "multi-label"  # which has no class here: a softmax would be the wrong answer
    elif task == "classify" and outputs == 1:
        task = "regress"
    if task in ("classify", "tag", "multi-label"):
        return Purpose(task, labels or tuple(f"LABEL_{index}" for index in range(outputs)))
    pretrained = TOKEN_BIAS in shapes or str(architecture).endswith("LMHeadModel")
    return Purpose(task or ("pretrain" if pretrained else None))


def _sentence_encoder(folder: Path) -> Purpose:
    """A sentence-transformers model lists the steps that follow its encoder."""
    options: dict[str, Any] = {}
    for module in TextFile(folder / "modules.json").json():
        kind = module["type"].rpartition(".")[2]
        if kind == "Pooling":
            stored = read_object(folder / Path(module["path"]).name / "config.json")
            modes = [k.removeprefix("pooling_mode_") for k in stored if stored[k] is True]
            modes = [_POOLINGS.get(mode, mode) for mode in modes if mode != "include_prompt"]
            options["pooling"] = stored.get("pooling_mode") or "+".join(modes)
        elif kind == "Normalize":
            options["normalize"] = True
        elif kind != "Transformer":
            raise MinibertError(f"{folder} ends in a {kind} module, which is not supported.")
    max_length = read_object(folder / "sentence_bert_config.json").get("max_seq_length")
    return Purpose(max_length=max_length, options=options)

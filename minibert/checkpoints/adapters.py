"""Write a LoRA adapter, and the head that was trained with it, as peft reads them."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from minibert.architectures.model import Model
from minibert.arrays import Array
from minibert.checkpoints.formats import format_of
from minibert.checkpoints.label_scale import scaled_tensors
from minibert.checkpoints.tensors import write_tensors
from minibert.data.files import set_aside, write_json

_TASK_TYPES = {"classify": "SEQ_CLS", "regress": "SEQ_CLS", "tag": "TOKEN_CLS"}
_TASK_TYPES |= {"qa": "QUESTION_ANS", "seq2seq": "SEQ_2_SEQ_LM", "retrieve": "FEATURE_EXTRACTION"}


def write_adapter(
    model: Model, trained: Mapping[str, Array], rank: int, base: str | None, folder: Path
) -> None:
    """`base` names the model that it adapts."""
    names, task, scales = format_of(model), model.purpose.task, scaled_tensors(model)
    # With no head, transformers' class is the encoder itself, and not one around it.
    outer = f"{names.body or names.model_type}." if task == "retrieve" else ""
    tensors, adapted, whole, is_turned = {}, set(), set(), False
    for name, value in trained.items():
        matrix, lora, rest = name.partition(".lora_")
        ours = f"{matrix}.weight" if lora else name
        theirs = names.their_name(ours, task).removeprefix(outer)
        module = theirs.rpartition(".")[0]
        if lora:
            adapted.add(module)
            theirs, is_turned = module + lora + rest, names.is_turned(ours)
        else:
            whole.add("classifier" if module.startswith("classifier.") else module)
        tensors[f"base_model.model.{theirs}"] = np.ascontiguousarray(value * scales.get(name, 1))
    settings = {
        "peft_type": "LORA",
        "task_type": _TASK_TYPES.get(task or ""),
        "base_model_name_or_path": base,
        "r": rank,
        "lora_alpha": rank,  # peft multiplies B A by alpha / r
        "target_modules": sorted(adapted),
        "modules_to_save": sorted(whole) or None,
        "fan_in_fan_out": is_turned,
        "inference_mode": True,
    }
    write_json(folder / "adapter_config.json", settings, keep_old=True)
    if (path := folder / "adapter_model.safetensors").exists():
        set_aside(path)
    write_tensors(path, tensors, {})

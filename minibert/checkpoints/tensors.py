"""Read and write safetensors files. Nothing here, or anywhere in minibert, unpickles."""

import json
import weakref
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from minibert.arrays import Array, Shape
from minibert.checkpoints.small_files import read_json, require_fetched
from minibert.data.files import atomic
from minibert.messages import MinibertError

WEIGHTS = "model.safetensors"
_INDEX = "model.safetensors.index.json"
_FLOATS = {"F16": "<f2", "BF16": "<u2", "F32": "<f4", "F64": "<f8"}  # NumPy has no bfloat16


class TensorFile:
    """A safetensors file, whose floating-point tensors are read one at a time."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if path.name == WEIGHTS and not path.exists():
            raise MinibertError(
                f"{path} is missing, and minibert reads safetensors files only, since loading a "
                "pickle can run code; if the model has just a pytorch_model.bin that you trust, "
                "open it with transformers, and save_pretrained() it and its tokenizer elsewhere."
            )
        require_fetched(path)
        try:
            with safe_open(path, framework="np") as checked:
                self.metadata: dict[str, str] = checked.metadata() or {}
        except (SafetensorError, OSError) as error:
            raise MinibertError(
                f"{path} is cut off or damaged ({error}); delete it and get a new copy."
            ) from None
        # safetensors would keep in memory every page that it has read, and does not give offsets.
        self._file = path.open("rb")
        weakref.finalize(self, self._file.close)
        self._header = json.loads(self._file.read(int.from_bytes(self._file.read(8), "little")))
        self._header.pop("__metadata__", None)
        self._start = self._file.tell()
        self.shapes: dict[str, Shape] = {
            name: tuple(entry["shape"])
            for name, entry in self._header.items()
            if entry["dtype"] in _FLOATS
        }

    def mapped(self, name: str) -> Array:
        """A read-only tensor, whose pages are in memory only for as long as it is."""
        kind, (start, stop) = self._header[name]["dtype"], self._header[name]["data_offsets"]
        data = np.memmap(self._file, mode="r")[self._start + start : self._start + stop]
        x = data.view(_FLOATS[kind]).reshape(self.shapes[name])
        # A bfloat16 is the top half of a float32.
        return (x.astype(np.uint32) << 16).view(np.float32) if kind == "BF16" else x

    def read(self, name: str) -> Array:
        return np.array(self.mapped(name))

    def is_ready(self, name: str) -> bool:
        """Can a float32 kernel use it where it lies?"""
        entry = self._header[name]
        return entry["dtype"] == "F32" and (self._start + entry["data_offsets"][0]) % 4 == 0


def weight_files(folder: Path) -> list[Path]:
    """The file that should hold a model's weights, or its shards."""
    if (folder / WEIGHTS).exists() or not (folder / _INDEX).exists():
        return [folder / WEIGHTS]
    try:
        names = set(read_json(folder / _INDEX)["weight_map"].values())
        return [folder / Path(name).name for name in sorted(names)]
    except (KeyError, TypeError, AttributeError):
        raise MinibertError(f"{folder / _INDEX} has no weight_map that lists the shards.") from None


def write_tensors(path: Path, tensors: Mapping[str, Array], metadata: Mapping[str, str]) -> None:
    with atomic(path) as scratch:
        scratch.touch()
        mode = scratch.stat().st_mode  # safetensors would leave the file to its owner alone
        try:
            save_file(dict(tensors), scratch, {"format": "pt", **metadata})
        except SafetensorError as error:
            raise OSError(str(error)) from error
        scratch.chmod(mode)

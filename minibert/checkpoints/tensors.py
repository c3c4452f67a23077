"""Read and write safetensors files. Nothing here, or anywhere in minibert, unpickles."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, deserialize, safe_open
from safetensors.numpy import save_file

from minibert.arrays import Array, Shape
from minibert.checkpoints.small_files import read_json, require_fetched
from minibert.data.files import atomic
from minibert.messages import MinibertError

WEIGHTS = "model.safetensors"
_INDEX = "model.safetensors.index.json"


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
            self._file: Any = safe_open(path, framework="np")
        except (SafetensorError, OSError) as error:
            raise MinibertError(
                f"{path} is cut off or damaged ({error}); delete it and get a new copy."
            ) from None
        self.metadata: dict[str, str] = self._file.metadata() or {}
        slices = {name: self._file.get_slice(name) for name in self._file.keys()}  # noqa: SIM118
        self._dtypes = {name: part.get_dtype() for name, part in slices.items()}
        self.shapes: dict[str, Shape] = {
            name: tuple(part.get_shape())
            for name, part in slices.items()
            if self._dtypes[name] in ("F16", "BF16", "F32", "F64")
        }
        # NumPy has no bfloat16, so safetensors gives those tensors only as bytes.
        has_bfloat = "BF16" in self._dtypes.values()
        self._raw: dict[str, Any] = dict(deserialize(path.read_bytes())) if has_bfloat else {}

    def read(self, name: str) -> Array:
        if self._dtypes[name] != "BF16":
            return self._file.get_tensor(name)
        halves = np.frombuffer(self._raw[name]["data"], "<u2")  # each the top half of a float32
        return (halves.astype(np.uint32) << 16).view(np.float32).reshape(self.shapes[name])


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

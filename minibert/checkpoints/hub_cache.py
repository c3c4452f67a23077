"""Which of a hub model's files minibert reads, and whether a cache holds them all.

Other libraries share the hub's cache, and each fetches only what it needs. So a file that is not
there may still exist, and only the repository's list of files can tell.
"""

import json
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from minibert.checkpoints.sentence_models import (
    ENCODER_SETTINGS,
    MODEL_SETTINGS,
    MODULES,
    encoder_folder,
    modules_in,
)
from minibert.checkpoints.tensors import weight_files
from minibert.data.files import write_json
from minibert.messages import MinibertError

_VOCABULARIES = ["vocab.txt", "tokenizer.json", "vocab.json"]
_SMALL_FILES = [
    *_VOCABULARIES,
    "merges.txt",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    MODULES,
    MODEL_SETTINGS,
    *ENCODER_SETTINGS,
    "adapter_config.json",
    "config.json",
]
_WEIGHT_FILES = ["model.safetensors", "model.safetensors.index.json", "model-*-of-*.safetensors"]


def wanted(folder: Path | None, weights: bool) -> list[str]:
    """Patterns for a model's files. Those of its modules are known once modules.json is there."""
    places = [m.folder.relative_to(folder) for m in modules_in(folder)] if folder else []
    names = _WEIGHT_FILES * weights + _SMALL_FILES
    return [(place / name).as_posix() for place in {*places, Path()} for name in names]


def snapshot_of(repository: str) -> Path | None:
    """By the cache's documented layout: the hub's client takes a fifth of a second to import."""
    from huggingface_hub.constants import HF_HUB_CACHE

    cached = Path(HF_HUB_CACHE) / f"models--{repository.replace('/', '--')}"
    if not (cached / "refs/main").is_file():
        return None
    return cached / "snapshots" / (cached / "refs/main").read_text(encoding="utf-8").strip()


def has_the_essentials(folder: Path, weights: bool) -> bool:
    encoder = encoder_folder(folder)
    return (
        (encoder / "config.json").exists()
        and any((encoder / name).exists() for name in _VOCABULARIES)
        and (not weights or all(file.exists() for file in weight_files(encoder)))
    )


def listing(snapshot: Path) -> list[str] | None:
    """The repository's files, as noted by us or by a recent version of the hub's client."""
    for name in "minibert", "trees":
        with suppress(OSError, ValueError, KeyError, TypeError):
            return list(json.loads(_note(snapshot, name).read_bytes())["files"])
    return None


def note_listing(snapshot: Path, files: list[str]) -> None:
    with suppress(MinibertError):  # in a read-only cache, the hub is asked each time
        write_json(_note(snapshot, "minibert"), {"files": files})


def lacking(snapshot: Path, files: list[str], weights: bool) -> list[str]:
    """Those of the repository's files that bear on the answer, and are not in the cache."""
    patterns = wanted(snapshot, weights)
    if (encoder_folder(snapshot) / "tokenizer.json").exists():  # which overrules the older files
        patterns = [
            x for x in patterns if not x.endswith(("vocab.txt", "vocab.json", "merges.txt"))
        ]
    needed = (file for file in files if any(fnmatchcase(file, x) for x in patterns))
    return [file for file in needed if not (snapshot / file).exists()]


def _note(snapshot: Path, name: str) -> Path:
    return snapshot.parents[1] / name / f"{snapshot.name}.json"

"""Turn a model's name into a folder, from the disk, or else from the Hugging Face hub."""

import os
import re
import shutil
from pathlib import Path

from minibert.checkpoints.formats import aliases
from minibert.checkpoints.tensors import weight_files
from minibert.data.cache import cache_folder, offline
from minibert.data.files import PathLike, atomic
from minibert.messages import MinibertError, listed, log

_SMALL_FILES = [
    "config.json",
    "vocab.txt",
    "tokenizer.json",
    "tokenizer_config.json",
    "added_tokens.json",
    "modules.json",
    "sentence_bert_config.json",
    "1_Pooling/config.json",
]
_WEIGHT_FILES = ["model.safetensors", "model.safetensors.index.json", "model-*-of-*.safetensors"]
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")


def find_model(name: PathLike, *, weights: bool = True, for_tokenizer: bool = False) -> Path:
    """The folder of a model. A cached one is used as it is, with no request to the hub."""
    path = Path(name).expanduser()
    # A folder outranks an alias of its name, unless it holds nothing of a model, as a new output.
    of_a_model = (
        ["config.json", "vocab.txt", "tokenizer.json"] if for_tokenizer else ["config.json"]
    )
    if path.is_dir() and (name not in aliases() or any((path / x).exists() for x in of_a_model)):
        return path
    if path.is_file():
        raise MinibertError(f"{path} is a file; give the folder that holds the model.")
    if not isinstance(name, str) or not _HUB_NAME.fullmatch(name):
        raise MinibertError(f"There is no model folder {path}; check the path.")
    repository = aliases().get(name, name)
    for folder in _copy_of(repository, cache_folder()), _in_hub_cache(repository):
        if folder and _is_complete(folder, repository, weights):
            return folder
    try:
        if not offline():
            return _download(repository, weights)
        cause = "MINIBERT_OFFLINE is set"
    except Exception as error:  # the hub's client raises those of whichever HTTP library it uses
        cause = f"{type(error).__name__}: {str(error).strip().partition(os.linesep)[0][:120]}"
    raise MinibertError(
        f"{name!r} is not a folder, and could not be fetched from the Hugging Face hub ({cause}); "
        f"check the name (the aliases are {listed(aliases())}), or put the model's config.json, "
        "vocab.txt or tokenizer.json, and model.safetensors in "
        f"{_copy_of(repository, cache_folder())}."
    )


def copy_model(name: str, folder: Path) -> Path:
    """Put a hub model where `find_model` looks when MINIBERT_DATA is `folder`."""
    repository = aliases().get(name, name)
    if not _HUB_NAME.fullmatch(repository):
        raise MinibertError(f"{name!r} is not the name of a data set, or of a model on the hub.")
    target = _copy_of(repository, folder)
    if not _is_complete(target, repository, weights=True):
        source = find_model(name)
        for pattern in _SMALL_FILES + _WEIGHT_FILES:
            for file in source.glob(pattern):
                with atomic(target / file.relative_to(source)) as scratch:
                    shutil.copyfile(file, scratch)
    return target


def _copy_of(repository: str, folder: Path) -> Path:
    return folder / "models" / repository.replace("/", "--")


def _in_hub_cache(repository: str) -> Path | None:
    """By the cache's documented layout: the hub's client takes a fifth of a second to import."""
    from huggingface_hub.constants import HF_HUB_CACHE

    cached = Path(HF_HUB_CACHE) / f"models--{repository.replace('/', '--')}"
    if not (cached / "refs/main").is_file():
        return None
    return cached / "snapshots" / (cached / "refs/main").read_text(encoding="utf-8").strip()


def _is_complete(folder: Path, repository: str, weights: bool) -> bool:
    # Another library may have cached only the files that it needed.
    pooled = repository.startswith("sentence-transformers/")
    return (
        (folder / "config.json").exists()
        and ((folder / "vocab.txt").exists() or (folder / "tokenizer.json").exists())
        and (not pooled or (folder / "modules.json").exists())
        and (not weights or all(file.exists() for file in weight_files(folder)))
    )


def _download(repository: str, weights: bool) -> Path:
    from huggingface_hub import snapshot_download

    log.info(f"Fetching {repository} from the Hugging Face hub.")
    # The weights come last, so that a folder that has them has everything.
    folder = snapshot_download(repository, allow_patterns=_SMALL_FILES)
    if weights:
        folder = snapshot_download(repository, allow_patterns=_WEIGHT_FILES)
    return Path(folder)

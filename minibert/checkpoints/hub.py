"""Turn a model's name into a folder, from the disk, or else from the Hugging Face hub."""

import os
import re
import shutil
from pathlib import Path

from minibert.checkpoints import hub_cache
from minibert.checkpoints.formats import aliases
from minibert.checkpoints.sentence_models import MODEL_SETTINGS, MODULES
from minibert.checkpoints.small_files import read_object
from minibert.data.cache import cache_folder, offline
from minibert.data.files import PathLike, atomic, write_json
from minibert.messages import MinibertError, listed, log

_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
POCKET = Path(__file__).parents[1] / "pocket"  # the one model that ships with the package


def find_model(name: PathLike, *, weights: bool = True, for_tokenizer: bool = False) -> Path:
    """The folder of a model. One that is known to be cached whole makes no request to the hub."""
    path = Path(name).expanduser()
    # A folder outranks an alias of its name, unless it holds nothing of a model, as a new output.
    of_a_model = ["config.json", MODULES, *["vocab.txt", "tokenizer.json"] * for_tokenizer]
    is_alias = name == "pocket" or name in aliases()
    if path.is_dir() and (not is_alias or any((path / x).exists() for x in of_a_model)):
        return path
    if path.is_file():
        raise MinibertError(f"{path} is a file; give the folder that holds the model.")
    if name == "pocket":
        return POCKET
    if not isinstance(name, str) or not _HUB_NAME.fullmatch(name):
        raise MinibertError(f"There is no model folder {path}; check the path.")
    repository = aliases().get(name, name)
    copy, snapshot = _copy_of(repository, cache_folder()), hub_cache.snapshot_of(repository)
    doubts = {}  # for each folder that could be run, the files that it may be short of
    if hub_cache.has_the_essentials(copy, weights):
        doubts[copy] = _doubts_of_copy(copy, repository)
    if snapshot and hub_cache.has_the_essentials(snapshot, weights):
        doubts[snapshot] = _doubts_of_snapshot(snapshot, weights)
    if whole := [folder for folder in doubts if not doubts[folder]]:
        return whole[0]
    try:
        if not offline():
            return _download(repository, weights)
        cause = "MINIBERT_OFFLINE is set"
    except MinibertError:
        raise
    except Exception as error:  # the hub's client raises those of whichever HTTP library it uses
        cause = f"{type(error).__name__}: {str(error).strip().partition(os.linesep)[0][:120]}"
    for folder, files in doubts.items():
        problem = f"{folder} may lack {listed(files)}, and the hub could not be asked ({cause})"
        if _is_as_before(folder, copy, repository, files):
            if weights or for_tokenizer:
                log.warning(f"{problem}; using it as it is. Load it once online to settle that.")
            return folder
    if doubts:
        raise MinibertError(
            f"{problem}; load {name!r} once online, or give that folder as the model to use just "
            "the files that are cached."
        )
    raise MinibertError(
        f"{name!r} is not a folder, and could not be fetched from the Hugging Face hub ({cause}); "
        f"check the name (the aliases are {listed(['pocket', *aliases()])}), or put the model's "
        f"config.json, model.safetensors and all its other files in {copy}."
    )


def name_of(model: PathLike) -> str:
    """What another library must be given to load it: a folder, or a name on the hub."""
    folder = find_model(model)
    if folder in (POCKET, Path(model).expanduser()):
        return str(folder.resolve())
    return aliases().get(str(model), str(model))


def copy_model(name: str, folder: Path) -> Path:
    """Put a hub model where `find_model` looks when MINIBERT_DATA is `folder`."""
    if name == "pocket":  # every copy of minibert has it
        return POCKET
    repository = aliases().get(name, name)
    if not _HUB_NAME.fullmatch(repository):
        raise MinibertError(f"{name!r} is not the name of a data set, or of a model on the hub.")
    target = _copy_of(repository, folder)
    if hub_cache.has_the_essentials(target, True) and not _doubts_of_copy(target, repository):
        return target
    source = find_model(name)
    files = [file for pattern in hub_cache.wanted(source, True) for file in source.glob(pattern)]
    # The configs go last, and the outermost last of all: a copy that broke off is not a model.
    files.sort(key=lambda file: (file.name == "config.json", -len(file.parts)))
    for file in files:
        with atomic(target / file.relative_to(source)) as scratch:
            shutil.copyfile(file, scratch)
    if source != target and (target / MODULES).exists() and not (target / MODEL_SETTINGS).exists():
        write_json(target / MODEL_SETTINGS, {})  # the model has none, and the copy is whole
    return target


def _copy_of(repository: str, folder: Path) -> Path:
    return folder / "models" / repository.replace("/", "--")


def _doubts_of_copy(copy: Path, repository: str) -> list[str]:
    """It is the user's own folder. But 0.1.0 copied a sentence model without its settings."""
    is_sentence = repository.startswith("sentence-transformers/") or (copy / MODULES).exists()
    return [x for x in (MODULES, MODEL_SETTINGS) if is_sentence and not (copy / x).exists()]


def _doubts_of_snapshot(snapshot: Path, weights: bool) -> list[str]:
    if (files := hub_cache.listing(snapshot)) is not None:
        return hub_cache.lacking(snapshot, files, weights)
    config = read_object(snapshot / "config.json")
    if "minibert" in config and "transformers_version" not in config:  # we know what we write
        return hub_cache.lacking(snapshot, ["tokenizer_config.json"], weights)
    usual = [MODULES, MODEL_SETTINGS, "tokenizer_config.json", "added_tokens.json"]
    return hub_cache.lacking(snapshot, usual, weights) or ["some files"]


def _is_as_before(folder: Path, copy: Path, repository: str, doubts: list[str]) -> bool:
    """What 0.1.0 fetched for use offline stays usable, where little or nothing is at stake."""
    if folder == copy:
        return MODULES not in doubts
    is_known = repository in aliases().values() and hub_cache.listing(folder) is None
    # Only 0.1.0 fetched a sentence model's list of modules without its settings.
    is_ours = (folder / MODULES).exists() and MODEL_SETTINGS in doubts
    return is_known or is_ours or doubts == ["special_tokens_map.json"]


def _download(repository: str, weights: bool) -> Path:
    from huggingface_hub import HfApi, snapshot_download

    log.info(f"Fetching {repository} from the Hugging Face hub.")
    folder = Path(snapshot_download(repository, allow_patterns=hub_cache.wanted(None, False)))
    # When the hub is out of reach, its client answers with whatever is cached.
    if (files := hub_cache.listing(folder)) is None:
        files = HfApi().list_repo_files(repository, revision=folder.name)
        hub_cache.note_listing(folder, files)
    if lacking := hub_cache.lacking(folder, files, weights):
        snapshot_download(repository, revision=folder.name, allow_patterns=lacking)
    if lacking := hub_cache.lacking(folder, files, weights):
        raise ConnectionError(f"{listed(lacking)} did not arrive")
    return folder

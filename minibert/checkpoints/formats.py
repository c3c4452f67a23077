"""Which architecture a config.json stands for, and which file format suits a model."""

from collections.abc import Mapping
from typing import Any

from minibert.architectures.architecture import ARCHITECTURES, Architecture, formats_of
from minibert.architectures.file_format import OWN_PREFIX, FileFormat
from minibert.architectures.model import Model
from minibert.messages import MinibertError, listed, quoted


def format_in(stored: Mapping[str, Any]) -> tuple[Architecture, FileFormat]:
    """Google's oldest configs name no model type."""
    model_type, known = str(stored.get("model_type", "bert")), _by_model_type()
    if model_type in known:
        return known[model_type]
    if model_type.startswith(OWN_PREFIX):
        raise MinibertError(
            f"The code of the architecture {quoted(model_type.removeprefix(OWN_PREFIX))} has not "
            "been imported; import the file that registers it first, or run "
            "`minibert --import FILE.py ...`."
        )
    raise MinibertError(
        f"The model_type {quoted(model_type)} is not supported; choose a model of one of the types "
        f"{listed(known)}."
    )


def format_of(model: Model) -> FileFormat:
    """The format from which `load`, and transformers if it can, compute what this model does."""
    architecture, config = model.architecture, model.config
    if ARCHITECTURES.get(architecture.name.lower()) is not architecture:
        raise MinibertError(
            f"This model's architecture, {architecture.name}, is not the one that is registered "
            "under that name, so its files would not reload as it; call its register() first, as "
            "in model.architecture.register()."
        )
    if odd := [name for name, value in vars(config).items() if not _is_plain(value)]:
        raise MinibertError(
            f"The config's {odd[0]} cannot be saved; make it None, a bool, an int, a float, a "
            "string, or a tuple of those."
        )
    for file_format in formats_of(architecture) if type(config) is architecture.config else ():
        stored = file_format.write_config(config)
        if architecture.config(**file_format.read_config(stored)) == config:
            return file_format
    raise MinibertError(f"The files of {architecture.name} cannot describe {config}.")


def aliases() -> dict[str, str]:
    """Short names for models on the hub."""
    formats = (file_format for _, file_format in _by_model_type().values())
    return {alias: name for file_format in formats for alias, name in file_format.aliases.items()}


def _is_plain(value: object) -> bool:
    parts = value if isinstance(value, tuple) else [value]
    return all(isinstance(part, int | float | str | None) for part in parts)


def _by_model_type() -> dict[str, tuple[Architecture, FileFormat]]:
    return {
        file_format.model_type: (architecture, file_format)
        for architecture in ARCHITECTURES.values()
        for file_format in formats_of(architecture)
    }

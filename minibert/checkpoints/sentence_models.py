"""A sentence-transformers folder: an encoder, and the modules that make its states a vector.

What it says is kept in a Purpose's options, which `embed` follows.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from minibert.arrays import Shape
from minibert.checkpoints.small_files import changed_setting, read_json, read_object
from minibert.checkpoints.tensors import WEIGHTS, TensorFile
from minibert.data.files import write_json
from minibert.messages import MinibertError, quoted

MODULES, MODEL_SETTINGS = "modules.json", "config_sentence_transformers.json"
ENCODER_SETTINGS = [  # the first that is there counts
    f"sentence_{name}_config.json"
    for name in ("bert", "roberta", "distilbert", "camembert", "albert", "xlm-roberta", "xlnet")
]
RECIPE = "sentence_transformers"  # the option that holds all but "pooling" and "normalize"
# The older flags, in the order in which their vectors are concatenated.
_POOLING_FLAGS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
_ACTIVATIONS = ("Identity", "Tanh", "ReLU", "GELU", "Sigmoid")
_ON_THE_VECTOR = dict.fromkeys(["module_input_name", "module_output_name"], "sentence_embedding")
# The encoder's settings that are followed, or that change nothing in a plain `encode`.
_FOLLOWED = {"max_seq_length", "do_lower_case", "tokenizer_args", "processor_kwargs", "backend"}
_FOLLOWED |= {"unpad_inputs", "query_length", "document_length", "query_expansion"}


class Module(NamedTuple):
    kind: str
    folder: Path


class SentenceModel(NamedTuple):
    options: dict[str, Any]
    tensors: dict[str, tuple[TensorFile, str]]  # by our name


def modules_in(folder: Path) -> list[Module]:
    """None, for a folder that is not sentence-transformers'."""
    modules = []
    try:
        for entry in read_json(folder / MODULES) if (folder / MODULES).exists() else []:
            kind, path = entry["type"], Path(entry["path"])
            if path.anchor or ".." in path.parts:
                raise ValueError
            is_standard = kind.startswith("sentence_transformers.")
            modules.append(Module(kind.rpartition(".")[2] if is_standard else kind, folder / path))
    except (KeyError, TypeError, AttributeError, ValueError):
        raise MinibertError(
            f"{folder / MODULES} must give each module's type, and its path within that folder; "
            "get a new copy."
        ) from None
    return modules


def encoder_folder(folder: Path) -> Path:
    """Older versions kept the encoder in 0_Transformer/."""
    modules = modules_in(folder)
    if modules and modules[0].kind not in ("Transformer", "MLMTransformer"):
        raise MinibertError(
            f"{folder} starts with a {quoted(modules[0].kind)} module, and minibert runs only a "
            "Transformer; choose another model."
        )
    return modules[0].folder if modules else folder


def encoder_settings(folder: Path) -> dict[str, Any]:
    files = [encoder_folder(folder) / name for name in ENCODER_SETTINGS if modules_in(folder)]
    return next(filter(None, map(read_object, files)), {})


def is_cross_encoder(folder: Path) -> bool:
    return read_object(folder / MODEL_SETTINGS).get("model_type") == "CrossEncoder"


def read_sentence_model(folder: Path, hidden_size: int) -> SentenceModel:
    """A cross-encoder's has no options: it is a classifier like any other."""
    settings, later = read_object(folder / MODEL_SETTINGS), modules_in(folder)[1:]
    _check_encoder(folder, settings)
    recipe: dict[str, Any] = {}
    if (name := settings.get("default_prompt_name")) is not None:
        prompt = (settings.get("prompts") or {}).get(name)
        if not isinstance(prompt, str) or (prompt and is_cross_encoder(folder)):
            _refuse(folder, f"the default_prompt_name {quoted(name)}")
        recipe["prompt"] = prompt
    if (size := settings.get("truncate_dim")) is not None:
        if type(size) is not int or size < 1:
            _refuse(folder, f"truncate_dim={size!r}")
        recipe["size"] = size

    model, width, steps = SentenceModel({}, {}), hidden_size, []
    for index, module in enumerate(later):
        kinds = ["Dense", "LayerNorm", "Normalize", "Dropout"] if index else ["Pooling"]
        if module.kind not in kinds or is_cross_encoder(folder):
            before = later[index - 1].kind if index else "Transformer"
            _refuse(folder, f"a {module.kind} module after its {before}")
        if module.kind == "Dropout":
            continue
        path = module.folder / "config.json"
        stored = read_object(path) if module.kind == "Normalize" else read_json(path)
        if setting := changed_setting(stored, _ON_THE_VECTOR):
            _refuse(folder, f"a {module.kind} module with {setting}")
        if module.kind == "Pooling":
            modes = _pooling_modes(folder, stored)
            width *= len(modes)
            if modes in (["mean"], ["cls"], ["max"]):
                model.options["pooling"] = modes[0]
            else:
                recipe["poolings"] = modes
            recipe["skip_prompt"] = recipe.get("prompt") and not stored.get("include_prompt", True)
        elif module.kind == "Normalize" and module is later[-1]:
            model.options["normalize"] = True
        else:
            step, shapes = _step(folder, module.kind, stored, width)
            steps.append(step | {"name": (name := f"heads.sentence.{index}")})
            model.tensors.update(_tensors(module, name, shapes))
            width = shapes.get("linear.weight", (width,))[0]
    if recipe := {key: value for key, value in (recipe | {"steps": steps}).items() if value}:
        model.options[RECIPE] = recipe
    return model


def write_modules(
    folder: Path, options: Mapping[str, Any], max_length: int | None, hidden_size: int
) -> None:
    """For a model that pools and then normalises, under the names that every version reads."""
    paths = {"Transformer": "", "Pooling": "1_Pooling", "Normalize": "2_Normalize"}
    modules = [
        {"idx": i, "name": str(i), "path": path, "type": f"sentence_transformers.models.{kind}"}
        for i, (kind, path) in enumerate(paths.items())
    ]
    pooling = {flag: mode == options["pooling"] for flag, mode in _POOLING_FLAGS.items()}
    for name, content in {
        "1_Pooling/config.json": {"word_embedding_dimension": hidden_size, **pooling},
        ENCODER_SETTINGS[0]: {"max_seq_length": max_length},
        MODEL_SETTINGS: {"similarity_fn_name": "cosine"},
        MODULES: modules,
    }.items():
        write_json(folder / name, content, keep_old=True)


def _check_encoder(folder: Path, settings: Mapping[str, Any]) -> None:
    if (kind := settings.get("model_type")) not in (None, "SentenceTransformer", "CrossEncoder"):
        _refuse(folder, f"the model_type {quoted(kind)}")
    task, output, name = (
        ("sequence-classification", "logits", "scores")
        if kind == "CrossEncoder"
        else ("feature-extraction", "last_hidden_state", "token_embeddings")
    )
    stored = encoder_settings(folder)
    usual = dict.fromkeys(sorted(stored.keys() - _FOLLOWED)) | {
        "transformer_task": task,
        "modality_config": {"text": {"method": "forward", "method_output_name": output}},
        "module_output_name": name,
    }
    if setting := changed_setting(stored, usual):
        _refuse(folder, f"a Transformer module with {setting}")


def _pooling_modes(folder: Path, stored: Mapping[str, Any]) -> list[str]:
    flagged = [mode for flag, mode in _POOLING_FLAGS.items() if stored.get(flag)]
    modes = stored.get("pooling_mode") or flagged or "mean"
    modes = modes if isinstance(modes, list) else [modes]
    unknown = [k for k in stored.keys() - _POOLING_FLAGS if k.startswith("pooling_mode_")]
    unknown = [flag for flag in unknown if stored[flag]]
    if unknown := unknown + [mode for mode in modes if mode not in _POOLING_FLAGS.values()]:
        _refuse(folder, f"the pooling_mode {quoted(unknown[0])}")
    return modes


def _step(
    folder: Path, kind: str, stored: Mapping[str, Any], width: int
) -> tuple[dict[str, Any], dict[str, Shape]]:
    """A module's settings, and the shapes that its tensors must have."""
    if kind == "Normalize":
        return {"kind": kind}, {}
    if kind == "LayerNorm":
        return {"kind": kind}, {"norm.weight": (width,), "norm.bias": (width,)}
    function = stored.get("activation_function", "torch.nn.Tanh")
    activation = function.rpartition(".")[2]
    if not function.startswith("torch.") or activation not in _ACTIVATIONS:
        _refuse(folder, f"a Dense module with the activation_function {quoted(function)}")
    outputs, residual = stored["out_features"], bool(stored.get("use_residual"))
    shapes: dict[str, Shape] = {"linear.weight": (outputs, width)}
    if stored.get("bias", True):
        shapes["linear.bias"] = (outputs,)
    if residual and outputs != width:
        shapes["residual.weight"] = (outputs, width)
    return {"kind": kind, "activation": activation, "residual": residual}, shapes


def _tensors(
    module: Module, name: str, shapes: Mapping[str, Shape]
) -> dict[str, tuple[TensorFile, str]]:
    if not shapes:
        return {}
    if not (module.folder / WEIGHTS).exists():
        raise MinibertError(
            f"The {module.kind} module in {module.folder} has no {WEIGHTS}, and minibert loads no "
            "pickle; open the model with sentence-transformers, and save() it to a new folder."
        )
    file = TensorFile(module.folder / WEIGHTS)
    if file.shapes != shapes:
        raise MinibertError(
            f"{file.path} holds {file.shapes}, but the {module.kind} module calls for {shapes}; "
            "the config and the weights must come from the same model."
        )
    return {f"{name}.{theirs}": (file, theirs) for theirs in shapes}


def _refuse(folder: Path, what: str) -> NoReturn:
    encoder = encoder_folder(folder)
    alone = f"a copy of the folder without {MODULES}" if encoder == folder else encoder
    raise MinibertError(
        f"{folder} has {what}, which is not supported; for its encoder alone, which answers "
        f"differently, use {alone}."
    )

"""Load and save models, as folders that transformers opens too."""

import math
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from minibert.architectures.architecture import (
    Architecture,
    body_shapes,
    head_shapes,
    pretraining_shapes,
)
from minibert.architectures.file_format import FileFormat
from minibert.architectures.model import Model, Purpose, model_class
from minibert.architectures.tensors import SEGMENTS, task_shapes
from minibert.architectures.text_to_text import DECODER
from minibert.arrays import Array, Shape
from minibert.backends import current_backend, current_precision, to_host
from minibert.checkpoints import fitting
from minibert.checkpoints.formats import format_in, format_of
from minibert.checkpoints.hub import find_model
from minibert.checkpoints.label_scale import output_layer, scaled_tensors, unscale
from minibert.checkpoints.left_in_file import leave_in_file
from minibert.checkpoints.purpose import (
    is_retriever,
    is_sentence_model,
    own_note,
    read_purpose,
    storable_options,
    write_purpose,
)
from minibert.checkpoints.sentence_models import (
    MODULES,
    encoder_folder,
    is_cross_encoder,
    read_sentence_model,
    write_modules,
)
from minibert.checkpoints.small_files import read_object
from minibert.checkpoints.tensors import WEIGHTS, TensorFile, weight_files, write_tensors
from minibert.checkpoints.tokenizer_files import save_tokenizer
from minibert.checkpoints.tokenizer_folder import read_tokenizer
from minibert.data.files import PathLike, set_aside, write_json
from minibert.data.locking import sole_writer
from minibert.memory import require_memory
from minibert.messages import MinibertError
from minibert.model.config import Config
from minibert.parameters import Parameters

# Not parameters: the tied decoder is the token embeddings, and a run's state is for resuming.
_IGNORED = ("cls.predictions.decoder.weight", "embeddings.position_ids", "optimizer.")


def load(model: PathLike, *, dtype: DTypeLike = np.float32, backend: str = "numpy") -> Model:
    """Open a folder, a name on the Hugging Face hub, or an alias such as "tiny" or "gpt2".

    The weights go to where `backend` keeps its arrays, such as the GPU.
    """
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise MinibertError(f"A model computes in float32 or float64, not {np.dtype(dtype)}.")
    return _read_model(model, dtype).to(backend)


def _read_model(model: PathLike, dtype: DTypeLike, in_file: bool = False) -> Model:
    _read_config(find_model(model, weights=False))  # can we run it, before we fetch the weights?
    folder = find_model(model)
    stored, architecture, names, config = _read_config(folder)
    text = read_tokenizer(folder)
    sources = {
        names.our_name(name): (file, name)
        for file in map(TensorFile, weight_files(encoder_folder(folder)))
        for name in sorted(file.shapes)
        if not names.our_name(name).startswith(_IGNORED) and not name.endswith(names.ignored)
    }
    with _well_formed(folder):
        is_sentence = is_sentence_model(folder, stored)
        options, more = read_sentence_model(folder, config.hidden_size) if is_sentence else ({}, {})
        sources |= more
        found = {
            ours: file.shapes[theirs][:: -1 if names.is_turned(ours) else 1]
            for ours, (file, theirs) in sources.items()
        }
        if is_sentence and not is_cross_encoder(folder):
            limit = text.max_length and min(text.max_length, config.positions)
            purpose = Purpose(max_length=limit, options=options)
        else:
            outputs = _outputs(architecture, config, found)
            purpose = read_purpose(folder, stored, names, found, outputs)
        decoder = _decoder_shapes(architecture, config, found)
        _check_shapes(folder, found, architecture, config, purpose, decoder)
        purpose = fitting.with_length_limit(purpose, text, architecture, config)
        fitting.check_vocabulary(folder, text, config, own_note(stored))
        one_segment = fitting.ignores_segments(folder, text, names, config, own_note(stored))
    size = sum(map(math.prod, found.values())) * np.dtype(dtype).itemsize
    require_memory(size, f"The model in {folder}", "choose a smaller one")
    body = body_shapes(architecture, config)
    parameters = Parameters(body | decoder | found, dtype)
    if in_file:
        matrices = {name for name in body if len(body[name]) == 2 and not names.is_turned(name)}
        maps = {
            name: partial(file.mapped, theirs)
            for name, (file, theirs) in sources.items()
            if name in matrices and name != SEGMENTS and file.is_ready(theirs)
        }
        leave_in_file(parameters, maps)
        sources = {name: source for name, source in sources.items() if name not in maps}
    _fill(parameters, sources, names)
    if one_segment and SEGMENTS in parameters:
        with parameters[SEGMENTS].edit() as table:
            table[1:] = table[0]  # so B reads as A does, until fine-tuning tells them apart
    loaded = model_class(architecture)(config, text.tokenizer, parameters, purpose)
    unscale(loaded)
    return loaded


def _fill(
    parameters: Parameters, sources: Mapping[str, tuple[TensorFile, str]], names: FileFormat
) -> None:
    with ExitStack() as edits, ThreadPoolExecutor(2) as threads:
        values = {name: edits.enter_context(parameters[name].edit()) for name in sources}

        def copy(name: str) -> None:  # the time goes on touching fresh memory, which threads share
            file, theirs = sources[name]
            values[name][...] = names.turned(name, file.mapped(theirs))

        list(threads.map(copy, sources))


def save(model: Model, folder: PathLike) -> None:
    """Write a model into a folder that does not hold one yet."""
    folder = Path(folder).expanduser()
    require_no_model(folder)
    require_savable(model)  # before a folder is made
    with sole_writer(folder):
        require_no_model(folder)  # a run may have finished in the meantime
        write_model(model, folder)


def as_model(model: Model | PathLike, move: bool = True) -> Model:
    """A Model stays where its owner put it. One that we load goes to the current backend.

    That one is for inference. To train from it, pass `move=False`.
    """
    if isinstance(model, Model):
        return model
    if not (isinstance(model, str) or hasattr(model, "__fspath__")):
        remedy = "its .model" if hasattr(model, "model") else "a Model, a folder or a model's name"
        raise MinibertError(f"A {type(model).__name__} is no model; give {remedy}.")
    if move and current_precision() != "float32" and not current_backend().on_device:
        return _read_model(model, np.float32, in_file=True)
    return load(model, backend=current_backend().name if move else "numpy")


def require_savable(model: Model) -> None:
    format_of(model)
    storable_options(model.purpose.options)


def require_no_model(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise MinibertError(f"{folder} is a file; the output must be a folder.")
    if any(folder.glob("model*.safetensors")) or any(folder.glob("pytorch_model*.bin")):
        raise MinibertError(f"{folder} already holds a model; choose another output folder.")


def write_model(
    model: Model,
    folder: Path,
    extra: Mapping[str, Array] | None = None,
    metadata: Mapping[str, str] | None = None,
) -> None:
    """The weights go last and in one file, so a folder that has them is whole."""
    names, tokenizer, task = format_of(model), model.tokenizer, model.purpose.task
    stored = names.write_config(model.config) | write_purpose(model, names)
    stored.setdefault("pad_token_id", tokenizer.pad_id)
    stored |= dict.fromkeys(["bos_token_id", "cls_token_id"], tokenizer.cls_id)
    stored |= dict.fromkeys(["eos_token_id", "sep_token_id"], tokenizer.sep_id)
    write_json(folder / "config.json", stored, keep_old=True)
    if is_retriever(model) and not extra:  # a run's checkpoint needs none of this
        write_modules(
            folder, model.purpose.options, model.purpose.max_length, model.config.hidden_size
        )
    elif (folder / MODULES).exists():  # another model's, which would overrule our note
        set_aside(folder / MODULES)
    sizes = model.config.positions, model.config.segments > 1 and names.reads_segments
    save_tokenizer(tokenizer, folder, *sizes, as_json=not names.reads_vocab_txt)
    tensors = {
        names.their_name(name, task): names.turned(name, to_host(parameter.value))
        for name, parameter in model.parameters.items()
    }
    for name, scale in scaled_tensors(model).items():
        stored_name = names.their_name(name, task)
        tensors[stored_name] = scale * tensors[stored_name]
    tensors |= {name: to_host(x) for name, x in (extra or {}).items()}
    write_tensors(folder / WEIGHTS, tensors, metadata or {})


def _read_config(root: Path) -> tuple[dict[str, Any], Architecture, FileFormat, Config]:
    folder = encoder_folder(root)
    if (folder / "adapter_config.json").exists():
        raise MinibertError(
            f"{folder} holds a PEFT adapter (adapter_config.json), which is not supported; merge "
            "it with peft's merge_and_unload(), and save that and its tokenizer to a new folder."
        )
    if not (folder / "config.json").exists():
        raise MinibertError(
            f"{folder} is not a model's folder: it has no config.json; give the one that has."
        )
    stored = read_object(folder / "config.json")
    with _well_formed(folder):
        try:
            own_note(stored)
            architecture, names = format_in(stored)
            return stored, architecture, names, architecture.config(**names.read_config(stored))
        except MinibertError as error:
            raise MinibertError(f"{folder / 'config.json'}: {error}") from None


@contextmanager
def _well_formed(folder: Path) -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, AttributeError) as error:
        raise MinibertError(
            f"{folder} has a malformed config ({error!r}); mend it, or get a new copy."
        ) from error


def _outputs(architecture: Architecture, config: Config, found: Mapping[str, Shape]) -> int:
    """The size of the stored classifier."""
    return next((found[n][0] for n in output_layer(architecture, config) if found.get(n)), 0)


def _decoder_shapes(
    architecture: Architecture, config: Config, found: Mapping[str, Shape]
) -> dict[str, Shape]:
    """A decoder is a head, but like the body it must be whole, and lie in its own order."""
    is_there = architecture.pretraining.has_decoder and any(n.startswith(DECODER) for n in found)
    return pretraining_shapes(architecture, config) if is_there else {}


def _check_shapes(
    folder: Path,
    found: Mapping[str, Shape],
    architecture: Architecture,
    config: Config,
    purpose: Purpose,
    decoder: Mapping[str, Shape],
) -> None:
    head = head_shapes(architecture, config, task_shapes(config, purpose.task, len(purpose.labels)))
    if purpose.task == "pretrain":
        head = pretraining_shapes(architecture, config)
    expected = body_shapes(architecture, config) | head | dict(decoder)
    stacks = "encoder.", "embeddings.", *[f"{DECODER}layer."] * bool(decoder)
    surplus = [name for name in found if name.startswith(stacks)]
    for name in [*expected, *surplus]:
        if found.get(name) != expected.get(name):
            held = f"has shape {found[name]}" if name in found else "is missing"
            wanted = f"shape {expected[name]}" if name in expected else "no such tensor"
            raise MinibertError(
                f"{folder}: the tensor {name} {held}, but config.json calls for {wanted}; the "
                "config and the weights must come from the same model."
            )

"""The feature-based approach (section 5.3): BERT's hidden states as vectors for other uses."""

from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from functools import partial
from numbers import Integral
from pathlib import Path

import numpy as np

from minibert.architectures.model import Model
from minibert.architectures.unread import dropping_unread_states
from minibert.arrays import Array
from minibert.backends import current_backend, finite
from minibert.checkpoints.folders import as_model
from minibert.data.files import PathLike, require_new
from minibert.data.items import CutCounter, Item, batches, lengths_in
from minibert.data.npy import row_writer
from minibert.messages import MinibertError, listed, log, progress
from minibert.model.batch import Batch
from minibert.workflows.examples import Text, as_examples
from minibert.workflows.limits import length_limit
from minibert.workflows.pooling import Pooler

_COMBINATIONS: dict[str, Callable[[list[Array]], Array]] = {
    "concat": lambda states: np.concatenate(states, axis=1),
    "sum": lambda states: np.sum(states, axis=0),
}


def embed(
    model: Model | PathLike,
    texts: Text | Iterable[Text],
    *,
    layers: Sequence[int] | int = (-1,),
    combine: str = "concat",
    pooling: str | None = None,
    normalize: bool | None = None,
    max_length: int | None = None,
    output: PathLike | None = None,
    overwrite: bool = False,
) -> Array:
    """A row for each text; or, with pooling "none", for each token, [CLS] and [SEP] included.

    Layer 0 is the embeddings and -1 the last. By default, a sentence-transformers model does all
    that its files say, and any other gives a plain mean. With `output`, rows are streamed to a
    .npy file, and the result is that file, memory-mapped.
    """
    path = None if output is None else Path(output).expanduser()
    model = as_model(model)
    if combine not in _COMBINATIONS:
        raise MinibertError(f"--combine must be one of {listed(_COMBINATIONS)}, not {combine!r}.")
    depth = model.config.layers
    layers = list(layers) if isinstance(layers, Iterable) else [layers]
    if not layers or not all(isinstance(x, Integral) and -depth - 1 <= x <= depth for x in layers):
        raise MinibertError(f"--layers must lie from 0 to {depth}, or from -1 to {-depth - 1}.")
    pooler = Pooler(model, pooling, normalize, from_top=layers in ([-1], [depth]))
    cuts = CutCounter(length_limit(model, max_length, model.config.positions))

    def vectors_of(batch: Batch) -> Array:
        with dropping_unread_states(model, layers):
            states, _ = model.hidden_states(batch)
        x = pooler(_COMBINATIONS[combine]([finite(states[i]) for i in layers]), batch)
        return x.astype(states[0].dtype, copy=False)

    def blocks() -> Iterator[tuple[Array, Array]]:
        total = len(texts) if isinstance(texts, Sized) and not isinstance(texts, str) else None
        examples = progress(as_examples(texts), total=total, desc="Embedding", unit=" texts")
        encode = partial(model.tokenizer.encode, max_length=cuts.max_length)
        items = (Item([encode(pooler.prompt + e.text, e.pair)]) for e in examples)
        for some in batches(items, lengths_in, _batch_tokens(model)):
            batch = Batch.pack([item.encodings[0] for item in some], inference=True)
            for item in some:
                cuts.count([item])
            yield vectors_of(batch), batch.lengths
        if not cuts.seen:
            raise MinibertError("There is no text to embed.")
        cuts.report("texts")

    if path is None:
        return np.concatenate([vectors for vectors, _ in blocks()])
    _write(path, blocks(), pooling == "none", overwrite)
    return np.load(path, mmap_mode="r")


def _batch_tokens(model: Model) -> int:
    """On a CPU, a wide model is as fast on small batches, which take less memory."""
    backend, fitting = current_backend(), max(3 * 2**19 // model.config.feed_forward_size, 256)
    return backend.batch_tokens if backend.on_device else min(backend.batch_tokens, fitting)


def _write(
    path: Path, blocks: Iterable[tuple[Array, Array]], per_token: bool, overwrite: bool
) -> None:
    lengths_path = path.with_suffix(".lengths.npy") if per_token else None
    for name in filter(None, [path, lengths_path]):
        require_new(name, overwrite)
    with row_writer(path) as add_vectors, row_writer(lengths_path) as add_lengths:
        for vectors, lengths in blocks:
            add_vectors(vectors)
            add_lengths(lengths)
    if per_token:
        log.info(f"The texts' tokens lie end to end; {lengths_path} has each text's count.")

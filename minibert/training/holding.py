"""What one rank holds of a model: all of it, or with --tensor-parallel its slices."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any

import numpy as np

from minibert.architectures.model import Model
from minibert.arrays import Array
from minibert.backends import current_backend, place, to_host
from minibert.messages import MinibertError, listed, log
from minibert.model.encoder import Run
from minibert.parameters import Parameters, span_of
from minibert.swapping import Operation, wrapping
from minibert.training.adamw import AdamW, Segment
from minibert.training.guard import Guard
from minibert.training.megatron import megatron_layer, share_of
from minibert.training.ranks import current_team
from minibert.training.settings import Settings
from minibert.views import buffers_of

_WITH_BERTS_LAYERS = ("BERT", "RoBERTa", "XLM-R", "ALBERT")


class Holding:
    """The whole model. `model` is what is trained, and `peers` are the ranks that share a batch."""

    def __init__(self, model: Model) -> None:
        self.model, self.peers = model, current_team()
        self.trained = model.parameters  # what the optimiser updates
        self.best_of = model.parameters  # and what --keep-best keeps

    def computing(self) -> AbstractContextManager[None]:
        """A block for a training step."""
        return nullcontext()

    def as_whole(self, guard: Any = None) -> AbstractContextManager[Any]:
        """A block in which the user's model has its weights. It gives that model's guard."""
        return nullcontext(guard)

    def finish(self) -> None:
        """From now on, the user's model keeps its weights."""


class Slices(Holding):
    """Between the steps the user's model is empty, except inside `as_whole`."""

    def __init__(self, model: Model, ranks: int) -> None:
        super().__init__(model)
        self._whole, self._size, self._finished = model, model.parameters.flat.shape[0], False
        self._group, self.peers = current_team().in_groups(ranks)
        named = model.parameters.items()
        shares = {name: share_of(name, p.shape, self._group.rank, ranks) for name, p in named}
        self._shares = {name: share for name, share in shares.items() if share is not None}
        shapes = {n: model.parameters[n].value[share].shape for n, share in self._shares.items()}
        self.trained = own = Parameters(shapes, model.parameters.flat.value.dtype)
        self.model = type(model)(model.config, model.tokenizer, own, model.purpose)
        # What every rank has, the first one answers for.
        self._owned = [
            name for name, share in self._shares.items() if share or not self._group.rank
        ]
        mine, every = (
            sum(p.value.size for name, p in tensors.items() if name.startswith("encoder.layer."))
            for tensors in (own, model.parameters)
        )
        log.info(f"Tensor parallelism: this rank holds {mine:,} of the layers' {every:,} weights.")
        self._take_weights()

    def computing(self) -> AbstractContextManager[None]:
        group = self._group
        layer = partial(megatron_layer, rank=group.rank, ranks=group.size, total=group.total)

        def split(encoder: Operation, x: Array, layers: Any, run: Run) -> Any:
            return encoder(x, layers, run, layer)

        return wrapping({"minibert.encoder": split, "gradient_norm": self._norm_of_all})

    @contextmanager
    def as_whole(self, guard: Any = None) -> Iterator[Any]:
        """What the block changes, as a resumed run's checkpoint does, goes back into the slices."""
        self._give_weights()
        if guard is None:
            yield None
        else:
            whole = Guard(self._whole.parameters, AdamW(self._whole.parameters))
            ours, theirs = guard.optimizer, whole.optimizer
            theirs.mean, theirs.square = (place(self._joined(x)) for x in (ours.mean, ours.square))
            theirs.updates, whole.loss_scale = ours.updates, guard.loss_scale
            yield whole
            ours.mean[...], ours.square[...] = map(
                place, map(self._cut, (theirs.mean, theirs.square))
            )
            ours.updates, guard.loss_scale = theirs.updates, whole.loss_scale
            del theirs.mean, theirs.square  # the caller may still have a name for that guard
        self._take_weights()

    def finish(self) -> None:
        self._give_weights()
        self._finished = True

    def _norm_of_all(self, norm: Operation, grads: Array, segments: Sequence[Segment]) -> Array:
        """Clipping goes by the length of the whole model's gradient."""
        owned = {span_of(self.model.parameters[name]).start for name in self._owned}
        own = norm(grads, [s if s.start in owned else s._replace(rate=0) for s in segments])
        return np.zeros_like(own) + float(self._group.total(np.array([float(own) ** 2]))[0]) ** 0.5

    def _give_weights(self) -> None:
        if not self._finished:
            self._set_whole(self._joined(self.model.parameters.flat.value))
            self._whole.to(current_backend().name)

    def _take_weights(self) -> None:
        if not self._finished:
            with self.model.parameters.flat.edit() as values:
                own = self._cut(self._whole.parameters.flat.value)
                values[...] = np.asarray(own, like=values)
            self._set_whole(np.zeros(0, own.dtype))

    def _set_whole(self, values: Array) -> None:
        buffers = buffers_of(self._whole.parameters.flat)
        buffers.values, buffers.grads, buffers.version = values, None, buffers.version + 1

    def _cut(self, flat: Array) -> Array:
        """This rank's slices of an array with a number for each of the whole model's weights."""
        flat = to_host(flat)
        return np.concatenate([self._slice(flat, name).ravel() for name in self._shares])

    def _joined(self, own: Array) -> Array:
        """The reverse of `_cut`. Each rank fills in its slices, and a sum brings them together."""
        flat, own = np.zeros(self._size, own.dtype), to_host(own)
        for name in self._owned:
            parameter = self.model.parameters[name]
            self._slice(flat, name)[...] = own[span_of(parameter)].reshape(parameter.shape)
        return self._group.total(flat, in_place=True)

    def _slice(self, flat: Array, name: str) -> Array:
        parameter = self._whole.parameters[name]
        return flat[span_of(parameter)].reshape(parameter.shape)[self._shares[name]]


def holding_of(model: Model, settings: Settings) -> Holding:
    ranks, team, heads = settings.tensor_parallel, current_team(), model.config.heads
    if (first := team.agreed(ranks)) != ranks:
        raise MinibertError(
            f"The ranks disagree: --tensor-parallel is {ranks} here and {first} on rank 0; give "
            "them all the same command."
        )
    if ranks == 1:
        return Holding(model)
    if model.architecture.name not in _WITH_BERTS_LAYERS:
        problem = (
            f"splits the layers of {listed(_WITH_BERTS_LAYERS)}, not {model.architecture.name}"
        )
    elif settings.optimizer == "muon":
        problem = "splits matrices that Muon needs whole"
    elif heads % ranks or model.config.feed_forward_size < ranks:
        problem = f"cannot share out this model's {heads} heads, and its units, evenly"
    elif team.size % ranks:
        raise MinibertError(
            f"--tensor-parallel {ranks} needs a multiple of {ranks} ranks, and there are "
            f"{team.size}; start the command with mpiexec -n {ranks}."
        )
    else:
        return Slices(model, ranks)
    raise MinibertError(f"--tensor-parallel {ranks} {problem}; leave it out.")

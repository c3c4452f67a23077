"""A run's output folder: its log of metrics, its checkpoint, and in the end its model."""

import hashlib
import json
import math
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple, Self

from minibert.architectures.model import Model
from minibert.architectures.subclasses import is_adopted
from minibert.architectures.tensors import SEGMENTS
from minibert.arrays import Array
from minibert.backends import current_precision, place, to_host
from minibert.checkpoints.folders import require_no_model, require_savable, write_model
from minibert.checkpoints.formats import format_in, format_of
from minibert.checkpoints.label_scale import unscale
from minibert.checkpoints.small_files import read_object
from minibert.checkpoints.tensors import WEIGHTS, TensorFile
from minibert.checkpoints.tokenizer_files import TOKENIZER_FILES
from minibert.data.files import PathLike, set_aside, write_json, write_text
from minibert.data.locking import require_no_writer, sole_writer
from minibert.messages import MinibertError, log
from minibert.training.guard import Guard
from minibert.training.interrupts import terminating_gently, uninterrupted
from minibert.training.metrics_log import logged_steps, plain
from minibert.training.objective import Objective
from minibert.training.ranks import current_team
from minibert.training.rescue import drawing, rescue
from minibert.training.settings import Settings

# Of the training state in checkpoint/model.safetensors. Only --lora and --freeze write 2,
# which adds the tensors that it trains, as they are before they are merged into the model.
FORMAT = 2
# These do not change what is learned.
_FREE_TO_CHANGE = ("resume", "save_every", "accumulate", "tensor_parallel")
# As 0.1.0 ran.
_BEFORE_THE_FLAG = {"--optimizer": "adamw", "--tokens": None, "--minutes": None, "--spans": None}
_BEFORE_THE_FLAG |= dict.fromkeys(["--lora", "--freeze", "--class-weights"])


class Best(NamedTuple):
    """The weights with the best held-out score so far."""

    step: int
    merit: float
    weights: Array


def weights_hash(model: Model) -> str:
    """A sample of the weights tells one model from another, and is quick to hash."""
    return hashlib.sha256(to_host(model.parameters.flat.value[::101]).tobytes()).hexdigest()[:12]


def _has_one_segment(model: Model) -> bool:
    if SEGMENTS not in model.parameters:
        return False
    table = to_host(model.parameters[SEGMENTS].value)
    return len(table) > 1 and bool((table[1] == table[0]).all())


class RunFolder:
    """Make one before any slow work: it refuses a folder that holds something to lose.

    Train, save and score inside `with folder:`. No other run can then write there, and whatever
    goes wrong after the last step, the weights are saved somewhere.

    `checkpoint/` is a model folder whose one weights file also holds the optimiser's state, so a
    single atomic rename replaces all of it. With no path, a run writes nothing. Of an MPI job's
    ranks, only the first has one, so the others need not even see its disk.
    """

    def __init__(self, path: PathLike | None, settings: Settings) -> None:
        if not isinstance(settings, Settings):
            raise MinibertError(
                f"`settings` is a {type(settings).__name__}; give a minibert.Settings, such as "
                "Settings(epochs=3), or Settings(**options) for a dict."
            )
        self._team = current_team()
        self.path = None if path is None or self._team.rank else Path(path).expanduser()
        self.history: list[dict[str, float]] = []
        self.best: Best | None = None
        self.best_step: int | None = None  # once the run has gone back to it
        self._identity: dict[str, Any] = {}
        self._total = 0
        self.resuming, self._step, self._resume = False, 0, settings.resume
        self._held = ExitStack()
        self._unsaved: Model | None = None
        if self.path is None:
            if path is None and (settings.resume or settings.save_every):
                raise MinibertError("Saving and resuming need an output folder.")
            return
        self._checkpoint, self._log = self.path / "checkpoint", self.path / "metrics.jsonl"
        require_no_writer(self.path)
        self._require_nothing_to_lose(self.path)
        if settings.resume and not self.resuming:
            log.warning(f"{self.path} has no checkpoint to resume; starting from the top.")

    def __enter__(self) -> Self:
        with ExitStack() as held:
            if self._team.size == 1:  # a launcher must be able to end a rank that waits for others
                held.enter_context(terminating_gently())
            if self.path:
                held.enter_context(sole_writer(self.path))
                self._require_nothing_to_lose(self.path)  # another run may have come and gone
            self._held = held.pop_all()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        with self._held:
            if error is not None and self._unsaved is not None and self._team.rank == 0:
                with uninterrupted():
                    rescue(self._unsaved, self.path, error)

    def resumes_a_first_release(self) -> bool:
        """Did 0.1.0 begin this run? Every rank must ask."""
        return self._team.any(self.resuming and "the architecture" not in self._stored_state())

    def planned_steps(self) -> int:
        """How many steps the run that is resumed set out to take; else 0. Every rank must ask."""
        return self._team.agreed(json.loads(self._stored_state()).get("total", 0))

    def protect(self, model: Model) -> None:
        """It has taken its last step."""
        self._unsaved = model

    def begin(
        self, model: Model, guard: Guard, objective: Objective, settings: Settings, total: int
    ) -> int:
        """Restore the checkpoint if there is one, and return how many steps it had taken."""
        self._total = total
        if self.path is None and self._team.size == 1:
            return 0
        if self.path:
            require_savable(model)  # learn that now, and not at the end
        free = _FREE_TO_CHANGE if settings.keep_best else (*_FREE_TO_CHANGE, "eval_every")
        flags = {k: v for k, v in asdict(settings).items() if k not in free}
        identity = {f"--{name.replace('_', '-')}": value for name, value in flags.items()}
        identity["the architecture"] = model.architecture.name
        identity |= {f"the model's {name}": value for name, value in asdict(model.config).items()}
        identity |= objective.fingerprint() | {"--precision": current_precision()}
        identity["the starting model"] = weights_hash(model)
        self._identity = json.loads(json.dumps(identity))
        if self.path:
            if self.resuming:
                self._restore(model, guard)
            lines = "".join(json.dumps(entry) + "\n" for entry in self.history)
            write_text(self._log, lines, keep_old=not self.resuming)
        if self._team.size > 1:
            self._follow_first_rank(model, guard)
        return self._step

    def record(self, **entry: float) -> None:
        entry = {name: x for name, x in entry.items() if math.isfinite(x)}  # a skipped step's norm
        self.history.append(entry)
        self._step += 1
        if self.path:
            with self._log.open("a", encoding="utf-8") as file:
                file.write(json.dumps(entry) + "\n")

    def save_checkpoint(self, model: Model, guard: Guard, announce: bool = False) -> None:
        if self.path is None:
            return
        self._remove_debris()
        is_apart = guard.parameters is not model.parameters
        state = {
            "format": FORMAT if is_apart else 1,
            "step": self._step,
            "identity": self._identity,
        }
        state |= {"updates": guard.optimizer.updates, "loss_scale": guard.loss_scale}
        state["total"] = self._total
        moments = {
            "optimizer.mean": guard.optimizer.mean,
            "optimizer.square": guard.optimizer.square,
        }
        if is_apart:
            moments["optimizer.weights"] = guard.parameters.flat.value
        if self.best:
            state["best"], moments["optimizer.best"] = self.best[:2], self.best.weights
        with uninterrupted():
            write_model(model, self._checkpoint, moments, {"minibert": json.dumps(state)})
        if announce:
            log.warning(f"Saved step {self._step}; add --resume to the command to go on.")

    def save_model(self, model: Model) -> None:
        self.protect(model)
        if self.path:
            with uninterrupted():
                if (self.path / WEIGHTS).exists() and not self.resuming:  # another program's
                    set_aside(self.path / WEIGHTS)
                write_model(model, self.path)
                self._unsaved = None
                log.info(f"Saved the model in {self.path}.")

    def finish(self, metrics: dict[str, Any], baseline: float | None = None) -> None:
        """Write the results and the loss plot, and only then let go of the checkpoint."""
        if self.best_step is not None:
            metrics["best_step"] = self.best_step
        if self.path is None:
            return
        from minibert import plots

        write_json(self.path / "results.json", plain(metrics), keep_old=True)
        with drawing():
            curves = plots.training_curves(self.history, baseline=baseline)
            plots.save(curves, self.path / "loss.png")
        if (self._checkpoint / WEIGHTS).exists():
            for name in WEIGHTS, "config.json", *TOKENIZER_FILES:
                (self._checkpoint / name).unlink(missing_ok=True)
            self._remove_debris()
            if not any(self._checkpoint.iterdir()):  # anything else in it is the user's
                self._checkpoint.rmdir()

    def _stored_state(self) -> str:
        """The checkpoint's training state, as JSON."""
        metadata = TensorFile(self._checkpoint / WEIGHTS).metadata if self.resuming else {}
        return metadata.get("minibert", "{}")

    def _require_nothing_to_lose(self, path: Path) -> None:
        self.resuming = (self._checkpoint / WEIGHTS).exists()
        if self.resuming and not self._resume:
            raise MinibertError(
                f"{path} holds an unfinished run; add --resume, or choose another folder."
            )
        if not self.resuming:
            require_no_model(path)
            require_no_model(self._checkpoint)

    def _remove_debris(self) -> None:
        """A kill in the middle of a write leaves a scratch file, which may be large."""
        assert self.path is not None
        for scratch in [*self.path.glob(".*.partial"), *self._checkpoint.glob(".*.partial")]:
            scratch.unlink()

    def _follow_first_rank(self, model: Model, guard: Guard) -> None:
        state = [
            self._identity,
            self._step,
            self.history,
            guard.optimizer.updates,
            guard.loss_scale,
        ]
        state = json.loads(self._team.from_first(json.dumps(state).encode()))
        identity, self._step, self.history, guard.optimizer.updates, guard.loss_scale = state
        for name, theirs in identity.items():
            if (ours := self._identity.get(name)) != theirs:
                raise MinibertError(
                    f"The ranks disagree: {name} is {ours} here and {theirs} on rank 0; give them "
                    "all the same command and the same files."
                )
        with guard.parameters.flat.edit() as values:
            for array in values, guard.optimizer.mean, guard.optimizer.square:
                self._team.copy_from_first(array)

    def _restore(self, model: Model, guard: Guard) -> None:
        file = TensorFile(self._checkpoint / WEIGHTS)
        if "minibert" not in file.metadata:
            raise MinibertError(f"{file.path} holds no training state to resume.")
        state = json.loads(file.metadata["minibert"])
        if state["format"] > FORMAT:
            raise MinibertError(f"{file.path} was saved by a newer minibert; upgrade to resume it.")
        architecture, file_format = model.architecture, format_of(model)
        if "the architecture" not in state["identity"]:  # 0.1.0 saved a subclass as its parent
            written_as, file_format = format_in(read_object(self._checkpoint / "config.json"))
            known = architecture if is_adopted(architecture) else written_as
            state["identity"]["the architecture"] = known.name
            if _has_one_segment(model):  # `load` has made it so, and 0.1.0's did not
                del state["identity"]["the starting model"]
        for name, before in (_BEFORE_THE_FLAG | state["identity"]).items():
            if (now := self._identity.get(name)) != before:
                raise MinibertError(
                    f"Cannot resume {self.path}: {name} was {before} and is now {now}; go back to "
                    "the first command, or choose another output folder."
                )
        for name, parameter in model.parameters.items():
            with parameter.edit() as value:
                stored = file.read(file_format.their_name(name, model.purpose.task))
                value[...] = place(file_format.turned(name, stored))
        unscale(model)
        if "optimizer.weights" in file.shapes:
            with guard.parameters.flat.edit() as values:
                values[...] = place(file.read("optimizer.weights"))
        guard.optimizer.mean[...] = place(file.read("optimizer.mean"))
        guard.optimizer.square[...] = place(file.read("optimizer.square"))
        if "best" in state:
            step, merit = state["best"]
            self.best = Best(step, merit, file.read("optimizer.best").copy())
        self._step = state["step"]
        guard.optimizer.updates, guard.loss_scale = state["updates"], state["loss_scale"]
        self.history = list(logged_steps(self._log, self._step))
        log.info(f"Resuming after step {state['step']:,}.")

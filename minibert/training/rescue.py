"""Nothing that fails after a run's last step may cost the weights, or the scores."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from minibert.architectures.model import Model
from minibert.checkpoints.folders import write_model
from minibert.messages import MinibertError, explained, log


def rescue(model: Model, output: Path | None, error: BaseException) -> None:
    """Save the model in the run's folder, or else a temporary one, or else hang it on the error."""
    for place in [output, None] if output else [None]:
        try:
            folder = place or Path(tempfile.mkdtemp(prefix="minibert-rescued-"))
            write_model(model, folder)
        except (MinibertError, OSError):
            continue
        log.warning(f"The run did not finish, but its trained model is saved in {folder}.")
        return
    vars(error)["model"] = model
    error.add_note("The trained model could not be saved; it is this exception's `model`.")


@contextmanager
def drawing() -> Iterator[None]:
    """A figure that cannot be drawn or written is only a warning."""
    try:
        yield
    except Exception as error:
        log.warning(f"A figure was left out. {explained(error) or repr(error)}")

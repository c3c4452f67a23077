"""metrics.jsonl and results.json: a run's numbers, as JSON that any reader takes."""

import json
import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np


def logged_steps(path: Path, last: int) -> Iterator[dict[str, float]]:
    """The log may go past the checkpoint, and a crash may have cut a line or left NUL bytes."""
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with suppress(ValueError, KeyError, TypeError):
            if (entry := json.loads(line.rpartition(b"\0")[2]))["step"] <= last:
                yield entry


def plain(value: Any) -> Any:
    """Scores as JSON can hold them: no NumPy types, and None for what is not finite."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, str | int | None) else str(value)

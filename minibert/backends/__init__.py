"""Choose a backend, and move arrays to where it keeps them. The only way to the kernels.

A backend is one object, whose protocol is `minibert_kernels.backend.Backend`.
"""

from minibert.backends.choosing import (
    current_backend,
    current_precision,
    current_rounding,
    finite,
    on_device,
    place,
    require_gradients,
    to_host,
    use,
)
from minibert.backends.loading import BACKENDS, FIRST_USE_CHECKS, backend_named, exactly, launcher

__all__ = [
    "BACKENDS",
    "FIRST_USE_CHECKS",
    "backend_named",
    "current_backend",
    "current_precision",
    "current_rounding",
    "exactly",
    "finite",
    "launcher",
    "on_device",
    "place",
    "require_gradients",
    "to_host",
    "use",
]

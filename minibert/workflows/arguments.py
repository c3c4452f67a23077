"""Check what every workflow that trains is given."""

from minibert.messages import MinibertError
from minibert.training.settings import Settings


def require_settings(settings: object) -> None:
    if not isinstance(settings, Settings):
        raise MinibertError(
            f"`settings` is a {type(settings).__name__}; give a minibert.Settings, such as "
            "Settings(epochs=3), or Settings(**options) for a dict."
        )

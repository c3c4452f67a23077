"""Where downloads are kept, and whether the network may be used."""

import os
from pathlib import Path


def cache_folder() -> Path:
    return Path(os.environ.get("MINIBERT_DATA") or "~/.cache/minibert").expanduser()


def offline() -> bool:
    return os.environ.get("MINIBERT_OFFLINE", "").lower() not in ("", "0", "false", "no")

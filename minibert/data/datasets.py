"""Named data sets: their catalogue, their splits, and fetching them."""

import functools
import hashlib
import json
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from minibert.data.cache import cache_folder, offline
from minibert.data.columns import Columns
from minibert.data.examples import Example
from minibert.data.files import PathLike, atomic
from minibert.messages import MinibertError, listed, log, progress

_HERE = Path(__file__).parent
_COLUMNS: dict[str, Columns] = {  # of the sets that have no header
    "cola": {"text": 4, "label": 2},
    "codah": {"text": 2, "choices": [3, 4, 5, 6], "label": 7},
}


@dataclass(frozen=True)
class Source:
    path: Path
    columns: Columns = field(default_factory=dict)
    keeps: Callable[[Example], bool] = lambda example: True


@functools.cache
def catalogue() -> dict[str, Any]:
    return json.loads((_HERE / "datasets.json").read_text(encoding="utf-8"))


def find_data(data: PathLike, task: str, split: str, columns: Columns | None = None) -> Source:
    """A user's file as it is, or one split of a named set, fetched if need be."""
    path = Path(data).expanduser()
    if path.is_file() or not is_named(data):
        if not path.exists() and isinstance(data, str) and data.isidentifier():
            names = [name for name, entry in catalogue().items() if entry["task"] == task]
            raise MinibertError(
                f"{data!r} is neither a file nor a data set; those for {task} are "
                f"{listed([*names, 'sample'])}."
            )
        return Source(path, columns or {})
    if data == "sample":
        samples = {file.stem: file for file in (_HERE / "samples").glob(f"{task}-*")}
        if f"{task}-{split}" not in samples:
            raise MinibertError(f"There is no {split} sample for {task}.")
        return Source(samples[f"{task}-{split}"])
    name, entry = str(data), catalogue()[str(data)]
    if entry["task"] != task:
        raise MinibertError(f"{name} is a data set for {entry['task']}, not for {task}.")
    splits = _splits(entry["files"])
    if split not in splits:
        raise MinibertError(f"{name} has no split {split!r}, only {listed(splits)}.")
    published, keeps = splits[split]
    path = fetch(name, entry["files"][published], cache_folder())
    return Source(path, columns or _COLUMNS.get(name, {}), keeps)


def is_named(data: object) -> bool:
    return isinstance(data, str) and (data == "sample" or data in catalogue())


def _splits(files: dict[str, Any]) -> dict[str, tuple[str, Callable[[Example], bool]]]:
    """Each of our splits: the published file that it comes from, and which examples it keeps."""

    def everything(example: Example) -> bool:
        return True

    def held_out(example: Example) -> bool:  # by title, so that SQuAD 1.1 and 2.0 agree
        return zlib.crc32(example.row["title"].encode()) % 5 == 0

    if "train" in files:
        return {split: (split, everything) for split in files}
    if "test" in files:  # the published test file has other documents than dev: train on it
        return {"train": ("test", everything), "dev": ("dev", everything)}
    return {
        "train": ("dev", lambda example: not held_out(example)),
        "dev": ("dev", held_out),
        "full": ("dev", everything),
    }


def fetch(name: str, file: dict[str, Any], folder: Path) -> Path:
    path, entry = folder / file["file"], catalogue()[name]
    if path.exists():
        if hashlib.sha256(path.read_bytes()).hexdigest() == file["sha256"]:
            return path
        raise MinibertError(f"{path} is not the published file (its hash differs); move it away.")
    if (cache_folder() / file["file"]).exists():
        with atomic(path) as scratch:
            scratch.write_bytes(fetch(name, file, cache_folder()).read_bytes())
        return path
    cause = "MINIBERT_OFFLINE is set"
    for url in [] if offline() else file["urls"]:
        import pooch

        log.info(
            f"Fetching {file['file']}. Credit: {entry['credit']}. Licence: {entry['licence']}."
        )
        pooch.get_logger().setLevel("WARNING")
        bar = progress(total=1, desc=file["file"], unit="B", unit_scale=True)
        downloader = pooch.HTTPDownloader(progressbar=bar if not bar.disable else False, timeout=30)
        try:
            pooch.retrieve(url, file["sha256"], path.name, path.parent, downloader=downloader)
            return path
        except OSError as error:
            cause = type(error).__name__
        except ValueError:
            cause = "what arrived has the wrong hash"
        finally:
            bar.close()
    raise MinibertError(f"Cannot fetch {name} ({cause}); save {file['urls'][0]} as {path}.")

"""Named data sets: their catalogue, their splits, and fetching them."""

import functools
import hashlib
import json
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from minibert.data.cache import cache_folder, offline
from minibert.data.documents import visible_files
from minibert.data.examples import Example
from minibert.data.files import PathLike, atomic
from minibert.data.names import Columns, named_columns
from minibert.data.text_files import TextFile
from minibert.messages import MinibertError, listed, log, progress

_HERE = Path(__file__).parent
_TARGETS = " targets"  # ends the key of a split's second file
_COLUMNS: dict[str, Columns] = {  # of the sets that have no header
    "cola": {"text": 4, "label": 2},
    "codah": {"text": 2, "choices": [3, 4, 5, 6], "label": 7},
    "goemotions": {"text": 1, "label": 2},
}


@dataclass(frozen=True)
class Source:
    path: Path
    columns: Columns = field(default_factory=dict)
    keeps: Callable[[Example], bool] = lambda example: True
    labels: list[str] | None = None  # their names, if the file lists them by number: "4,27"
    targets: Path | None = None  # a file with each example's label on the same line

    def select(self, examples: Iterable[Example]) -> Iterator[Example]:
        if self.targets:
            lines = (line.strip() for _, line in TextFile(self.targets) if line.strip())
            examples = (replace(e, label=line) for e, line in zip(examples, lines, strict=True))
        for example in filter(self.keeps, examples):
            if self.labels and example.label is not None:
                numbers = example.label.split(",") if isinstance(example.label, str) else ()
                if not numbers or not all(map(str.isdecimal, numbers)):
                    raise MinibertError(f"{self.path} is a named set; leave out --label-column.")
                example = replace(example, label=[self.labels[int(n)] for n in numbers])
            yield example


@functools.cache
def catalogue() -> dict[str, Any]:
    return json.loads((_HERE / "datasets.json").read_text(encoding="utf-8"))


def find_data(data: PathLike, task: str, split: str, columns: Columns | None = None) -> Source:
    """A user's file as it is, or one split of a named set, fetched if need be."""
    path = Path(data).expanduser()
    # A question and its passage are a pair to retrieve, too.
    serving = [task, "qa"] if task == "retrieve" else [task]
    if not is_named(data, task):
        if not path.exists() and isinstance(data, str) and data.isidentifier():
            names = [name for name, entry in catalogue().items() if entry["task"] in serving]
            names += ["sample"] * (task != "grammar")
            raise MinibertError(
                f"{data!r} is neither a file nor a data set; those for {task} are {listed(names)}."
            )
        return Source(path, columns or {})
    if data == "sample":
        task = serving[-1]
        samples = {file.stem: file for file in (_HERE / "samples").glob(f"{task}-*")}
        if f"{task}-{split}" not in samples:
            raise MinibertError(f"There is no {split} sample for {task}.")
        return Source(samples[f"{task}-{split}"])
    name, entry = str(data), catalogue()[str(data)]
    if entry["task"] not in serving:
        raise MinibertError(f"{name} is a data set for {entry['task']}, not for {task}.")
    if "format" in entry:
        use = "; it is for `evaluate`" * (task == "retrieve")
        raise MinibertError(f"{name} comes in parts, and has no {split} split{use}.")
    splits = _splits(entry["files"])
    if split not in splits:
        raise MinibertError(f"{name} has no split {split!r}, only {listed(splits)}.")
    published, keeps = splits[split]
    path = fetch(name, entry["files"][published], cache_folder())
    if targets := entry["files"].get(published + _TARGETS):
        return Source(path, targets=fetch(name, targets, cache_folder()))
    given = named_columns(columns or {})  # the encoding and the sheet are those of a user's file
    return Source(path, given or _COLUMNS.get(name, {}), keeps, entry.get("labels"))


def parts_of_set(data: PathLike, task: str) -> list[Path]:
    """The files of a named set that is published in parts and has no splits. Else none."""
    entry = catalogue().get(str(data), {}) if is_named(data, task) else {}
    if entry.get("task") != task or "format" not in entry:
        return []
    return [fetch(str(data), file, cache_folder()) for file in entry["files"].values()]


def is_named(data: object, task: str) -> bool:
    """Is it a set's name, and not that of a file or folder of the user's data?"""
    if not (isinstance(data, str) and (data == "sample" or data in catalogue())):
        return False
    path, published = Path(data), catalogue().get(data, {}).get("files", {}).values()
    files = [f for f in visible_files(path) if f.suffix != ".lock"] if path.is_dir() else []
    runs = {f.parent for f in files if f.name == "metrics.jsonl" or f.suffix == ".safetensors"}
    if files and "format" in catalogue().get(data, {}):
        # "books" is a name that anyone may give a folder, and a run's output may lie inside it.
        texts = {f for f in files if f.suffix == ".txt" and f.name != "vocab.txt"}
        own = texts | {f for f in files if f.parent not in runs}
        return not own or own == {Path(f["file"]) for f in published}
    if not path.is_dir() or task not in ("classify", "pretrain"):  # no other task reads a folder
        return not path.is_file()
    return bool(runs) or not files or any(_is_published(Path(f["file"]), f) for f in published)


def _is_published(path: Path, file: dict[str, Any]) -> bool:
    return path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == file["sha256"]


def _splits(files: dict[str, Any]) -> dict[str, tuple[str, Callable[[Example], bool]]]:
    """Each of our splits: the published file that it comes from, and which examples it keeps."""

    def everything(example: Example) -> bool:
        return True

    def held_out(example: Example) -> bool:  # by title, so that SQuAD 1.1 and 2.0 agree
        return zlib.crc32(example.row["title"].encode()) % 5 == 0

    if "train" in files:
        return {split: (split, everything) for split in files if not split.endswith(_TARGETS)}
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
        if _is_published(path, file):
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

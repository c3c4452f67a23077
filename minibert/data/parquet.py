"""Read a Parquet file's rows, with pyarrow: the extra `parquet`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from minibert.data.unpacking import require_small
from minibert.messages import MinibertError


def parquet_rows(path: Path) -> Iterator[tuple[int, list[Any]]]:
    """The columns' names, and then each row with its number."""
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise MinibertError(
            f"{path} is a Parquet file, which needs the extra `parquet`; run `pip install pyarrow`."
        ) from None
    try:
        with path.open("rb") as raw:
            file = pyarrow.parquet.ParquetFile(raw)
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            require_small(path, sum(group.total_byte_size for group in groups))
            keys, names = file.schema_arrow.names, _tag_names(file.schema_arrow.metadata)
            yield 0, keys
            number = size = 0
            for batch in file.iter_batches(batch_size=64):
                require_small(path, size := size + batch.nbytes)  # a repeated text is stored once
                for row in zip(*(column.to_pylist() for column in batch.columns)):
                    number += 1
                    yield number, [_named(cell, names.get(key)) for key, cell in zip(keys, row)]
    except (pyarrow.ArrowException, OSError, UnicodeError) as error:
        raise MinibertError(f"{path} is not a whole Parquet file ({error}).") from None


def _tag_names(metadata: dict[bytes, bytes] | None) -> dict[str, dict[int, str]]:
    """Hugging Face's `datasets` stores lists of labels as numbers, and their names beside them."""
    try:
        features = json.loads((metadata or {})[b"huggingface"])["info"]["features"]
        return {
            key: dict(enumerate(feature["feature"]["names"]))
            for key, feature in features.items()
            if isinstance(feature, dict) and "names" in feature.get("feature", ())
        }
    except (KeyError, TypeError, ValueError, AttributeError):
        return {}


def _named(cell: Any, names: dict[int, str] | None) -> Any:
    return [names.get(item, item) for item in cell] if names and isinstance(cell, list) else cell

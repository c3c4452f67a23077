import pytest

import minibert


@pytest.fixture
def read(tmp_path):
    def read(name, content, task="classify", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return list(minibert.read_data(task, tmp_path / name, **options))

    return read

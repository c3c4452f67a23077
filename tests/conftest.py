import os
from contextlib import nullcontext

import pytest

import minibert
from minibert.architectures.architecture import ARCHITECTURES
from tests.helpers import small_pretrained

ON_A_GPU = "test_cuda.py", "test_on_cuda.py", "test_gpu_command.py"


def pytest_configure(config):
    if config.option.markexpr != "gpu":
        from hypothesis import settings

        settings.register_profile(
            "quick", derandomize=True, deadline=None, database=None, max_examples=60
        )
        settings.load_profile("quick")


def pytest_ignore_collect(collection_path, config):
    """A GPU machine need not have what the other tests import."""
    is_other = collection_path.suffix == ".py" and collection_path.name not in ON_A_GPU
    return True if config.option.markexpr == "gpu" and is_other else None


@pytest.fixture(autouse=True)
def no_network(request, monkeypatch, tmp_path):
    """Only the book and the comparisons with peers may download, or see the user's caches."""
    if not any(map(request.node.get_closest_marker, ["peers", "book"])):
        monkeypatch.setenv("MINIBERT_OFFLINE", "1")
        monkeypatch.setenv("MINIBERT_DATA", str(tmp_path / "cache"))
        monkeypatch.setattr("minibert.data.token_cache.FOLDER", tmp_path / "corpora")
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """A saved, untrained model with pretraining heads. Do not change it."""
    path = tmp_path_factory.mktemp("models") / "small"
    minibert.save(small_pretrained(), path)
    return path


@pytest.fixture
def model(folder):
    return minibert.load(folder)


@pytest.fixture(
    scope="module",
    params=[pytest.param(name, marks=getattr(pytest.mark, name)) for name in ("ptx", "gpu")],
)
def device(request):
    """A pretend GPU, which executes the kernels' PTX on the CPU; or a real one."""
    from minibert_kernels import gpu
    from tests.kernels.ptx.machine import pretend_gpu

    with pretend_gpu() if request.param == "ptx" else nullcontext():
        assert gpu.has_gpu(), "Numba finds no GPU"
        yield


@pytest.fixture
def no_figures(monkeypatch):
    """Drawing takes longer than a short run, and other tests look at the figures."""
    for name in "save", "training_curves", "confusion_matrix", "scatter":
        monkeypatch.setattr(f"minibert.plots.{name}", lambda *_, **__: None)


@pytest.fixture
def own_architectures():
    """Whatever the test registers is forgotten after it."""
    before = dict(ARCHITECTURES)
    yield
    ARCHITECTURES.clear()
    ARCHITECTURES.update(before)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and os.environ.get("MINIBERT_NO_SKIPS"):
        report.outcome = "failed"
    return report

import numpy as np
import pytest

import minibert
from minibert.backends import current_backend
from minibert.swapping import REFERENCES
from tests.helpers import items_for, python, tuned

IN_THE_MODEL = (
    "matmul linear embedding softmax scaled_dot_product_attention attention layer_norm gelu tanh "
    "dropout add_and_norm feed_forward cross_entropy take_rows"
)


@pytest.mark.parametrize("name", IN_THE_MODEL.split())
def test_a_replacement_runs_as_often_on_every_backend(name, model):
    model, calls = tuned("classify", model).model, []
    task, items = items_for(model)

    def spy(*args, **kwargs):
        calls.append(current_backend().name)
        return REFERENCES[name](*args, **kwargs)

    for backend in "numpy", "cpu":
        with minibert.use(**{name: spy}), minibert.use(backend):
            task.training_loss(model, items, keys=minibert.dropout_keys(0, 0, len(items)))
    assert calls.count("cpu") == calls.count("numpy") > 0


def test_a_backward_sees_the_table_of_its_forward():
    with minibert.use("cpu", tanh=lambda x: (x, lambda dy: current_backend().name)):
        _, backward = minibert.ops.tanh(np.ones(1))
    assert (current_backend().name, backward(None)) == ("numpy", "cpu")


def test_mistakes_are_named():
    with pytest.raises(minibert.MinibertError, match="sofmax"), minibert.use(sofmax=abs):
        pass
    with pytest.raises(minibert.MinibertError, match="no backend 'tpu'"), minibert.use("tpu"):
        pass


def test_importing_loads_nothing_heavy():
    heavy = "{'numba', 'cupy', 'matplotlib', 'torch', 'transformers'}"
    assert (
        python("-c", f"import sys, minibert; print({heavy} & set(sys.modules))").stdout == "set()\n"
    )


def test_without_numba_auto_is_the_reference(folder):
    code = "import sys; sys.modules['numba'] = None; from minibert.cli import main; main()"
    done = python("-c", code, "fill-mask", "a [MASK]", "--model", folder)
    assert "cpu backend is unavailable" in done.stderr and "Backend: numpy" in done.stderr


@pytest.mark.parametrize(
    "change",
    [
        "import numba.core.caching as m; del m.FunctionCache",
        "import numba.core.cgutils as m; m.alloca_once = lambda: None",
    ],
    ids=["a name goes", "a signature changes"],
)
def test_a_numba_that_has_changed_gives_the_reference_and_a_warning(change, folder, tmp_path):
    code = f"""
import numba; {change}
import minibert
for _ in range(2):
    with minibert.use("cpu") as name:
        print(name, len(minibert.fill_mask({str(folder)!r}, "a [MASK]")[0]))
try:
    next(minibert.check_kernels("cpu"))
except minibert.MinibertError:
    print("a check is refused")
"""
    done = python("-c", code, NUMBA_CACHE_DIR=str(tmp_path))
    assert done.stdout == "numpy 5\nnumpy 5\na check is refused\n"
    assert done.stderr.count("Warning: The cpu backend is unavailable") == 1
    assert "with Numba" in done.stderr and "Traceback" not in done.stderr


def test_a_mistake_in_the_users_settings_is_no_reason_to_fall_back(monkeypatch):
    monkeypatch.setattr("minibert.backends.loading._loaded", {})
    monkeypatch.setenv("MINIBERT_THREADS", "many")
    with pytest.raises(minibert.MinibertError, match="MINIBERT_THREADS"), minibert.use("cpu"):
        pass


def test_a_precision_that_a_backend_lacks_is_refused():
    said = "cpu backend, --precision must be float32 or mixed or int8, not 'tf32'"
    with pytest.raises(minibert.MinibertError, match=said), minibert.use("cpu", precision="tf32"):
        pass


def test_a_users_operation_never_gets_the_kernel_of_its_namesake():
    @minibert.swappable
    def rotary(x):
        return -x, None

    with minibert.use("cpu"):
        assert rotary(np.ones((2, 6), np.float32))[0].sum() == -12
    assert REFERENCES["rotary"].__module__ == "minibert.ops.rotary"


@pytest.mark.parametrize("backend", ["numpy", "cpu"])
def test_a_replacement_and_its_backward_may_call_what_it_replaces(backend):
    calls, x = [], np.ones((2, 3), np.float32)

    def recomputing(label):
        def gelu(x):
            calls.append(label)
            return minibert.ops.gelu(x)[0], lambda dy: minibert.ops.gelu(x)[1](dy)

        return gelu

    with minibert.use(backend=backend):
        wanted = minibert.ops.gelu(x)[1](x)
        with minibert.use(gelu=recomputing("first")), minibert.use(gelu=recomputing("second")):
            _, backward = minibert.ops.gelu(x)
    assert calls == ["second", "first"]
    assert np.array_equal(backward(x), wanted)


@pytest.mark.parametrize("backend", ["numpy", "cpu"])
@pytest.mark.parametrize("targets", [[1, -100], [1, -1], [[1], [2]], [1]], ids=str)
def test_targets_that_numpy_would_misread_are_refused(backend, targets):
    with minibert.use(backend), pytest.raises(minibert.MinibertError, match="target"):
        minibert.ops.cross_entropy(np.ones((2, 200), np.float32), np.array(targets))


def test_use_without_with_says_so(capsys):
    with minibert.use("numpy"):
        assert minibert.use("numpy")(current_backend)().name == "numpy"  # as a decorator
    assert not capsys.readouterr().err
    minibert.use("numpy")
    assert "write `with" in capsys.readouterr().err

"""Edit one line of a real backward pass, and see the suite catch it."""

import importlib
import inspect
import re

import pytest

import minibert
from minibert.gradcheck.suite import all_cases

# Module, function, the right text, the wrong text.
BUGS = [
    ("ops.matmul", "matmul", "da = dc @ b.mT", "da = -dc @ b.mT"),
    ("ops.matmul", "matmul", "db = a.mT @ dc", "db = (dc.mT @ a)"),
    ("ops.linear", "linear", "dy.sum(axis=0)", "dy.mean(axis=0)"),
    ("ops.linear", "linear", "weight.grad +=", "weight.grad ="),
    ("ops.embedding", "embedding", "np.add.at(table.grad, ids, dy)", "table.grad[ids] += dy"),
    ("ops.rows", "take_rows", "np.add.at(dx, rows, dy)", "dx[rows] = dy"),
    ("ops.softmax", "softmax", "return y * (dy -", "return 0 * (dy -"),
    ("ops.softmax", "softmax", "(dy * y).sum(axis=-1, keepdims=True)", "dy * y"),
    ("ops.layer_norm", "layer_norm", " - through_mean", ""),
    ("ops.layer_norm", "layer_norm", " - through_variance", ""),
    ("ops.layer_norm", "layer_norm", "dx_hat = dy * gamma.value", "dx_hat = dy"),
    ("ops.layer_norm", "layer_norm", "(dy * x_hat).sum", "(dy * x).sum"),
    ("ops.gelu", "gelu", "cdf + x * pdf", "cdf"),
    ("ops.gelu_tanh", "gelu_tanh", "3 * cubic", "cubic"),
    ("ops.tanh", "tanh", "1 - y**2", "1 - x**2"),
    ("ops.relu", "relu", "dy * (x > 0)", "dy * float('nan')"),
    ("ops.dropout", "dropout", "dy * keep / (1 - noise.rate)", "dy * keep"),
    ("ops.dropout", "dropout", "return dy * keep", "return dy"),
    ("ops.cross_entropy", "cross_entropy", "dloss / count", "dloss / len(targets)"),
    ("ops.cross_entropy", "cross_entropy", "dloss / count", "1 / count"),
    ("ops.squared_error", "squared_error", "2 * dloss", "dloss"),
    ("ops.attention", "scaled_dot_product_attention", "(dweights) * scale", "(dweights)"),
    ("ops.attention", "scaled_dot_product_attention", "dropout_backward(ddropped)", "ddropped"),
    ("ops.attention", "scaled_dot_product_attention", "(ddropped) * mask", "(ddropped)"),
    ("ops.attention", "attention", "dq, dk, dv = context", "dk, dq, dv = context"),
    ("ops.add_and_norm", "add_and_norm", "(dsum), dsum", "(dsum), dropout_backward(dsum)"),
    (
        "ops.feed_forward",
        "feed_forward",
        "activation_backward(contract_backward(dy))",
        "contract_backward(dy)",
    ),
    ("model.encoder", "encoder_layer", "dh + feed_forward_backward", "feed_forward_backward"),
    ("model.encoder", "encoder_layer", "return dx + attention", "return attention"),
    ("model.encoder", "encoder", "dx = dx + dstates[depth]", "dx = dstates[depth]"),
    ("model.embeddings", "embeddings", "in lookup_backwards:", "in lookup_backwards[:2]:"),
    ("model.heads", "pooler", "(activation_backward(dpooled))", "(dpooled)"),
    (
        "tasks.classify",
        "sentence_head",
        "dropout_backward(output_backward(dlogits))",
        "output_backward(dlogits)",
    ),
    ("pretraining.losses", "pretraining_loss", " + pair_backward(dloss)", ""),
]
CHECKED_BY = {
    "encoder": "hidden_states",
    "sentence_head": "classifier_head",
    "pretraining_loss": "pretraining loss",
}
CASES = list(all_cases())


def plant(module, name, right, wrong, patch):
    function = inspect.unwrap(getattr(importlib.import_module(f"minibert.{module}"), name))
    source = re.sub(r"\A@\w+\n", "", inspect.getsource(function))
    assert source.count(right) == 1
    scope = dict(function.__globals__)
    exec(source.replace(right, wrong), scope)
    patch.setattr(function, "__code__", scope[name].__code__)


def check(case):
    return minibert.check_gradients(case.function, *case.args, samples=8)


@pytest.mark.parametrize(("module", "name", "right", "wrong"), BUGS)
def test_the_suite_catches(module, name, right, wrong):
    """The control is the same edit without the bug: the very check that failed must then pass."""
    own = CHECKED_BY.get(name, name)
    with pytest.MonkeyPatch.context() as patch:
        plant(module, name, right, wrong, patch)
        failed = next(c for c in CASES if c.name.partition(",")[0] == own and not check(c))
    with pytest.MonkeyPatch.context() as patch:
        plant(module, name, right, right, patch)
        assert check(failed)


def test_the_public_suite_passes_until_a_bug_is_planted(monkeypatch):
    reports = minibert.check_all_gradients()
    assert reports and len(list(reports)) == len(CASES), reports
    plant("ops.tanh", "tanh", "1 - y**2", "1 + y**2", monkeypatch)
    assert next(r for r in minibert.check_all_gradients(samples=1) if not r).name == "tanh"


@pytest.mark.parametrize("suite", [minibert.check_all_gradients, minibert.check_kernels])
def test_a_suite_is_false_if_a_check_fails_however_it_is_read(suite):
    def in_float32_only(a, b):  # so that the kernels' float64 reference stays right
        c, backward = minibert.ops.matmul(a, b)
        is_wrong = suite is minibert.check_all_gradients or a.dtype == "float32"
        return c, lambda dc: backward(2 * dc if is_wrong else dc)

    with minibert.use(matmul=in_float32_only):
        reports = suite()
    assert not next(reports) and next(reports).name.startswith("matmul, batched")
    assert not reports and not all(reports) and not all(reports)

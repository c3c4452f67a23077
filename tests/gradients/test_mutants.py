"""Mutate every backward in ops/, at BERT-Tiny's real sizes: the checker must catch each mutant
that changes a gradient, and pass all the others.
"""

import ast
import copy
import importlib
import inspect
import itertools
from functools import partial

import numpy as np
import pytest

from minibert import Parameter, check_gradients, ops
from minibert.gradcheck.call import Call
from minibert.gradcheck.cases import Sizes, operation_cases
from minibert.ops import xl_attention as xl
from minibert.ops.biased_attention import biased_attention
from minibert.ops.cross_attention import cross_attention
from minibert.ops.gated_feed_forward import gated_feed_forward
from minibert.ops.low_rank import low_rank
from minibert.ops.lstm import LstmWeights, lstm
from minibert.ops.mean_rows import mean_rows
from minibert.ops.relative_attention import Distances, relative_attention
from minibert.ops.rms_norm import rms_norm
from minibert.ops.rows import real_tokens
from minibert.ops.weighted_cross_entropy import weighted_cross_entropy
from tests.helpers import ROOT
from tests.mutate import mutants

V, H, A, F, LENGTHS = 30522, 128, 2, 512, (9, 1, 6)
N = sum(LENGTHS)
FILES = sorted(path.stem for path in (ROOT / "minibert/ops").glob("[a-z]*.py"))
CALLED_AS = {"lstm_cell": "lstm"}


def cases(seed):
    """One or more (function, args) for each operation."""
    rng, lengths = np.random.default_rng(seed), np.array(LENGTHS)
    found = {}
    for name, function, args in operation_cases(Sizes(LENGTHS, A, H // A, F), seed):
        found.setdefault(name.partition(",")[0], []).append((function, args))

    def weights(*shape):
        return Parameter(rng.standard_normal(shape) / H**0.5)

    ids, x = rng.integers(V, size=N), rng.standard_normal((N, H))
    ids[-1] = ids[0]
    gates = LstmWeights(ops.Dense(weights(4 * H, H), weights(4 * H)), weights(4 * H, H))
    found["embedding"] = [(ops.embedding, (ids, weights(V, H)))]
    found["cross_entropy"] = [(ops.cross_entropy, (rng.standard_normal((3, V)), ids[:3], 5))]
    found |= {"lstm": [(lstm, (x, lengths, gates))], "mean_rows": [(mean_rows, (x, lengths))]}
    later = later_cases(rng, weights) if seed % 15 == 0 else {}  # which take the longest
    return found | {name: [case] for name, case in later.items()}


def later_cases(rng, weights):
    """Those of T5, XLNet, LoRA and class weights."""
    lengths, b, t, d = np.array(LENGTHS), len(LENGTHS), max(LENGTHS), H // A
    x, qkv, kv = (0.5 * rng.standard_normal((N, parts * H)) for parts in (1, 3, 2))
    (q, k, v), bias = 0.5 * rng.standard_normal((3, b, A, t, d)), rng.standard_normal((b, A, t, t))
    noise, by_head = (
        ops.Noise(0.25, rng.integers(2**32, size=size, dtype=np.uint32)) for size in (N, (b, A, t))
    )
    allowed = np.broadcast_to(real_tokens(lengths)[:, None], (b, t, t))
    apart = np.broadcast_to(np.arange(t)[:, None] - np.arange(t), (b, t, t))
    pairs = xl.Pairs(apart, rng.integers(2, size=(b, t, t)), allowed)
    own = xl.XlWeights(*(weights(*size) for size in [(A, d)] * 3 + [(H, A, d), (2, A, d)]))
    layers = (ops.Dense(weights(m, n), weights(m)) for m, n in [(F, H), (F, H), (H, F)])
    weighted = partial(weighted_cross_entropy, weights=0.5 + rng.random(N), total=5.0)
    scaled = partial(relative_attention, scale=0.5)
    return {
        "biased_attention": (biased_attention, (q, k, v, bias, allowed[:, None], by_head)),
        "cross_attention": (cross_attention, (x, kv, lengths, np.roll(lengths, 1), A, noise)),
        "relative_attention": (scaled, (qkv, lengths, A, Distances(weights(32, A)), noise)),
        "xl_attention": (xl.xl_attention, (qkv, lengths, A, own, pairs, noise)),
        "scores_by_kind": (xl.scores_by_kind, (q, rng.standard_normal((2, A, d)), pairs.differ)),
        "project": (xl.project, (x, weights(H, A, d))),
        "rms_norm": (rms_norm, (x, weights(H), 1e-6)),
        "gated_feed_forward": (gated_feed_forward, (x, *layers, "gelu")),
        "low_rank": (low_rank, (x, weights(8, H), weights(F, 8))),
        "weighted_cross_entropy": (weighted, (x[:, :9], rng.integers(9, size=N))),
    }


def backward_in(tree):
    return next((n for n in ast.walk(tree) if getattr(n, "name", "") == "backward"), None)


def slips(backward):
    """Beyond signs and factors: a line or a term left out, = for +=, and the last row forgotten."""
    for place, node in enumerate(ast.walk(backward)):
        text, others = ast.unparse(node), []
        if isinstance(node, ast.AugAssign):
            target, value = ast.unparse(node.target), ast.unparse(node.value)
            others = ["pass", f"{target} = {value}"]
            others += [f"{target}[:-1] += ({value})[:-1]"] * target.endswith(".grad")
        elif isinstance(node, ast.Expr) and text.startswith("np.add.at"):
            table, ids, dy = map(ast.unparse, node.value.args)
            others = [
                "pass",
                f"{table}[{ids}] += {dy}",
                f"np.add.at({table}, {ids}[:-1], {dy}[:-1])",
            ]
        elif isinstance(node, ast.BinOp):
            others = [ast.unparse(node.left), ast.unparse(node.right)]
        elif isinstance(node, ast.Attribute) and node.attr == "sum":
            others = [text.removesuffix("sum") + "mean"]
        elif isinstance(node, ast.Call) and "backward" in ast.unparse(node.func):
            others = [ast.unparse(node.args[0]).removeprefix("*")]
        elif isinstance(node, ast.Return):
            parts = node.value.elts if isinstance(node.value, ast.Tuple) else [node.value]
            parts = list(map(ast.unparse, parts))
            for index, slip in itertools.product(range(len(parts)), ["1.001 * ", "one_off"]):
                changed = [*parts[:index], f"{slip}({parts[index]})", *parts[index + 1 :]]
                others.append("return " + ", ".join(changed))
        for other in others:
            mutant = copy.deepcopy(backward)
            old = next(itertools.islice(ast.walk(mutant), place, None))
            new = ast.parse(other, mode="eval" if isinstance(old, ast.expr) else "exec").body
            new = new[0] if isinstance(new, list) else new
            old.__class__, old.__dict__ = type(new), vars(new)
            yield f"{text} -> {other}", mutant


def one_off(gradient):
    """One element, by a thousandth of the largest."""
    gradient = gradient.copy()
    gradient.flat[np.random.default_rng(0).integers(gradient.size)] += 1e-3 * abs(gradient).max()
    return gradient


def mutated(function):
    tree = ast.parse(inspect.getsource(function))
    tree.body[0].decorator_list = []
    backward = backward_in(tree)
    original = copy.deepcopy(backward)
    signs = [(shown, ast.parse(text).body[0]) for _, shown, text in mutants(ast.unparse(original))]
    for shown, mutant in [*signs, *slips(original)]:
        backward.body, scope = mutant.body, dict(function.__globals__)
        exec(ast.unparse(tree), scope)
        yield shown, scope[function.__name__].__code__


def gradients(function, args):
    """After two backward passes, since a mutant may differ only in how they add up."""
    call = Call(function, args, np.float64)
    dy = np.random.default_rng(1).standard_normal(call.forward()[0].shape)
    with np.errstate(all="ignore"):
        call.gradients(dy)
        return call.add_gradients(dy)


def differ(got, wanted):
    return any(
        got[key].shape != x.shape or not abs(got[key] - x).max() <= 1e-9 * abs(x).max()
        for key, x in wanted.items()
    )


def functions_with_a_backward(file):
    module = importlib.import_module(f"minibert.ops.{file}")
    own = [f for f in vars(module).values() if getattr(f, "__module__", "") == module.__name__]
    own = [inspect.unwrap(f) for f in own if inspect.isfunction(f)]
    return [f for f in own if backward_in(ast.parse(inspect.getsource(f)))]


@pytest.mark.slow
@pytest.mark.parametrize("file", [file for file in FILES if functions_with_a_backward(file)])
def test_every_mutant_that_changes_a_gradient_is_caught(file, monkeypatch, record_property):
    counts, all_cases = {"caught": 0, "harmless": 0, "crashes": 0}, cases(0)
    for operation in functions_with_a_backward(file):
        function, args = all_cases[CALLED_AS.get(operation.__name__, operation.__name__)][0]
        wanted = gradients(function, args)
        monkeypatch.setitem(operation.__globals__, "one_off", one_off)
        for seed, (shown, code) in enumerate(list(mutated(operation))):
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(operation, "__code__", code)
                try:
                    is_wrong = differ(gradients(function, args), wanted)
                except (ValueError, TypeError, IndexError, AttributeError):  # needs no checker
                    counts["crashes"] += 1
                    continue
                report = check_gradients(function, *args, samples=8, seed=seed)
            assert bool(report) != is_wrong, (shown, report)
            assert "NOT JUDGED" not in repr(report), (shown, report)
            counts["caught" if is_wrong else "harmless"] += 1
    record_property("mutants", counts)
    assert counts["caught"]


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(s, marks=pytest.mark.slow) for s in range(1, 100))]
)
def test_no_false_alarm(seed):
    for variants in cases(seed).values():
        function, args = variants[seed % len(variants)]
        report = check_gradients(function, *args, seed=seed, randomize=seed % 10 == 0)
        assert report, report

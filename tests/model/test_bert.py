import math
import tracemalloc

import numpy as np
import pytest
from scipy.special import ndtr, softmax
from scipy.stats import zscore

import minibert
from minibert import Batch, Config, Encoding, MinibertError, Parameter, dropout_keys
from minibert.architectures.tensors import bert_shapes, pooler_shapes
from minibert.model.layer_mix import layer_mix
from tests.helpers import assert_close, small_pretrained

TEXTS = ["the ferry crosses the lake in forty minutes", "fog"]


def pack(model, texts, *args, **options):
    return Batch.pack([model.tokenizer.encode(text) for text in texts], *args, **options)


@pytest.mark.parametrize(("size", "count"), [("base", 109_482_240), ("large", 335_141_888)])
def test_the_papers_parameter_counts(size, count):
    config = Config.of_size(size)
    assert sum(map(math.prod, (bert_shapes(config) | pooler_shapes(config)).values())) == count


def test_the_defaults_are_googles():
    config = Config()
    rates = config.dropout, config.attention_dropout, config.classifier_dropout
    assert (config.norm_eps, rates) == (1e-12, (0.1, 0.1, 0.1))


def test_the_forward_pass_is_the_papers_equations(folder):
    """Written again, in the paper's notation and with none of the library's operations."""
    model = minibert.load(folder, dtype=np.float64)
    w, encoding = {k: p.value for k, p in model.parameters.items()}, model.tokenizer.encode(*TEXTS)

    def dense(x, name):
        return x @ w[f"{name}.weight"].T + w[f"{name}.bias"]

    def norm(x, name):
        return zscore(x, axis=1) * w[f"{name}.LayerNorm.weight"] + w[f"{name}.LayerNorm.bias"]

    ids = {
        "word": encoding.ids,
        "position": range(len(encoding.ids)),
        "token_type": encoding.segments,
    }
    x = norm(sum(w[f"embeddings.{k}_embeddings.weight"][i] for k, i in ids.items()), "embeddings")
    for layer in "encoder.layer.0", "encoder.layer.1":
        q, k, v = (
            np.hsplit(dense(x, f"{layer}.attention.self.{n}"), 2) for n in ("query", "key", "value")
        )
        heads = np.hstack([softmax(q[a] @ k[a].T / 12**0.5, axis=1) @ v[a] for a in range(2)])
        x = norm(x + dense(heads, f"{layer}.attention.output.dense"), f"{layer}.attention.output")
        wide = dense(x, f"{layer}.intermediate.dense")
        x = norm(x + dense(wide * ndtr(wide), f"{layer}.output.dense"), f"{layer}.output")
    assert_close(model.encode(Batch.pack([encoding]))[0], x, 1e-9)


def test_the_layer_mix_is_a_weighted_mean():
    states, scores = [np.array([[2.0]]), np.array([[10.0]])], Parameter(np.log([3.0, 1]))
    assert_close(layer_mix(states, scores)[0], [[4]], 1e-12)


def test_a_sequence_does_not_depend_on_its_batch_even_with_dropout(model):
    keys = dropout_keys(0, 0, 2)
    together, _ = model.encode(pack(model, TEXTS, keys))
    apart = [model.encode(pack(model, [TEXTS[i]], keys[i : i + 1]))[0] for i in (0, 1)]
    assert_close(together, np.concatenate(apart), 1e-5)
    assert np.abs(together - model.encode(pack(model, TEXTS))[0]).max() > 0.1


def test_every_layer_gives_its_state_and_attention(model):
    batch, record = pack(model, TEXTS), []
    states, _ = model.hidden_states(batch, record)
    t, short = batch.lengths
    assert [state.shape for state in states] == [(t + short, 24)] * 3
    assert [weights.shape for weights in record] == [(2, 2, t, t)] * 2
    assert_close(record[1].sum(axis=-1), np.ones((2, 2, t)), 1e-6)
    assert not record[1][1, :, :, short:].any()


def test_inference_keeps_no_activations_and_no_gradients():
    model, peaks = small_pretrained(layers=12), []
    for inference in True, False:
        tracemalloc.start()
        model.encode(pack(model, ["a " * 90], inference=inference))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[0] < peaks[1] / 4
    assert model.parameters.flat._buffers.grads is None


def test_weights_change_only_inside_edit():
    weight = Parameter([1.0, 2.0])
    with pytest.raises(ValueError, match="read-only"):
        weight.value[0] = 5
    before = weight.version
    with weight.edit() as value:
        value[0] = 5
    assert weight.value[0] == 5 and weight.version != before
    with pytest.raises(ValueError, match="read-only"):
        value[0] = 6


@pytest.mark.parametrize(("ids", "said"), [([1] * 97, "1 to 96"), ([-1], "ids"), ([10**6], "ids")])
def test_bad_batches_are_refused(model, ids, said):
    with pytest.raises(MinibertError, match=said):
        model.encode(Batch.pack([Encoding([], ids, [0] * len(ids), [])]))


def test_gradients_for_one_state_add_up_and_there_are_no_others(model):
    batch, grads = minibert.Batch.pack([model.tokenizer.encode("The mill")]), []
    states, backward = model.hidden_states(batch)
    for dstates in {-2: states[0], 1: states[0]}, {1: 2 * states[0]}:
        model.parameters.flat.grad = 0
        backward(dstates)
        grads.append(model.parameters.flat.grad.copy())
    assert grads[0].any() and np.array_equal(*grads)
    with pytest.raises(minibert.MinibertError, match="from 0 to 2, not to 3"):
        backward({3: states[0]})

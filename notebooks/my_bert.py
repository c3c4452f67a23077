"""BERT in NumPy. Try: python my_bert.py "Paris is the [MASK] of France."

An operation returns its output and its backward function, and dx is the gradient of x. B texts of T
tokens make N rows of H features. There are L layers, A heads of D features and V pieces. A linear
layer has I inputs and O outputs, F is the feed-forward size, and a head gives M rows of K logits.
"""

import copy
import math
import re
import string
import sys
import unicodedata
from collections import namedtuple
from pathlib import Path

import huggingface_hub
import numpy as np
from safetensors.numpy import load_file


# ---- Chapter 2. WordPiece ----
def word_pieces(word, vocabulary):
    """Spell a word with the longest pieces that fit, from left to right."""
    pieces, start = [], 0
    while start < len(word):
        prefix = "##" if start else ""
        for end in range(len(word), start, -1):  # the longest first
            if prefix + word[start:end] in vocabulary:
                break
        else:  # no piece fits
            return ["[UNK]"]
        pieces.append(prefix + word[start:end])
        start = end
    return pieces


def words_of(text):
    """Small letters with no accents. Punctuation marks and Chinese characters stand alone."""
    spaced = ""
    for char in unicodedata.normalize("NFD", text.lower()):
        category = unicodedata.category(char)
        is_chinese = unicodedata.name(char, "").startswith("CJK UNIFIED")
        if char in string.punctuation or category.startswith("P") or is_chinese:
            spaced += f" {char} "
        elif char.isspace() or category not in ("Mn", "Cc", "Cf"):
            spaced += char
    return spaced.split()


BASE, TINY = "google-bert/bert-base-uncased", "google/bert_uncased_L-2_H-128_A-2"


def google_vocabulary(name=BASE):
    """A published model's pieces, each with its id."""
    text = Path(huggingface_hub.hf_hub_download(name, "vocab.txt")).read_text(encoding="utf-8")
    return {piece: index for index, piece in enumerate(text.removesuffix("\n").split("\n"))}


def tokenize(text, vocabulary):
    pieces = []
    for part in re.split(r"(\[MASK\])", text):  # the round brackets keep each [MASK] as a part
        words = [part] if part == "[MASK]" else words_of(part)
        for word in words:
            pieces += word_pieces(word, vocabulary)
    return pieces


def encode(vocabulary, *texts):
    """The ids and the segments of "[CLS] first [SEP]", or of "[CLS] first [SEP] second [SEP]"."""
    ids, segments = [vocabulary["[CLS]"]], [0]
    for segment, text in enumerate(texts):
        pieces = [*tokenize(text, vocabulary), "[SEP]"]
        ids += [vocabulary[piece] for piece in pieces]
        segments += [segment] * len(pieces)
    return ids, segments


# ---- Chapter 3. Gradients by hand ----
class Parameter:
    """An array of weights, and the gradient of the loss with respect to it."""

    def __init__(self, value):
        self.value = np.array(value, dtype=np.float32)
        self.grad = np.zeros(self.value.shape, dtype=np.float32)


def linear(x, weight, bias):
    y = x @ weight.value.T + bias.value  # (N, O)

    def backward(dy):
        weight.grad += dy.T @ x  # (O, I)
        bias.grad += dy.sum(axis=0)  # (O,)
        return dy @ weight.value  # (N, I)

    return y, backward


def new_linear(inputs, outputs, rng, gain=0.5):
    """A random weight and a bias of zeros. Use the pair as in linear(x, *pair)."""
    weight = gain * rng.standard_normal((outputs, inputs)) / inputs**0.5
    return Parameter(weight), Parameter(np.zeros(outputs))


def cross_entropy(logits, targets):
    """The mean of -log softmax(logits), at each row's right class."""
    rows = np.arange(len(targets))
    shifted = logits - logits.max(axis=1, keepdims=True)  # (N, K)
    log_p = shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    loss = -log_p[rows, targets].mean()

    def backward(dloss):
        dlogits = np.exp(log_p)
        dlogits[rows, targets] -= 1
        return dlogits * (dloss / len(targets))

    return loss, backward


# ---- Chapter 4. Embeddings ----
def embedding(ids, table):
    """A row of the table for each id. The backward does table.grad[ids[n]] += dy[n] for each n."""
    return table.value[ids], lambda dy: np.add.at(table.grad, ids, dy)


def google_tensors(name=BASE):
    """A published model's weights, by name."""
    path, tensors = huggingface_hub.hf_hub_download(name, "model.safetensors"), {}
    for key, value in load_file(path).items():
        key = key.removeprefix("bert.").replace(".gamma", ".weight").replace(".beta", ".bias")
        tensors[key] = Parameter(value)
    return tensors


Batch = namedtuple("Batch", "ids segments real")  # each is (B, T); real is False at the padding


def pad(encodings):
    """Make a batch from several results of `encode`."""
    T = max(len(ids) for ids, _ in encodings)
    ids = np.array([[*ids] + [0] * (T - len(ids)) for ids, _ in encodings])
    segments = np.array([[*segments] + [0] * (T - len(segments)) for _, segments in encodings])
    return Batch(ids, segments, real=ids != 0)


def embeddings(batch, weights):
    """Figure 2 of the paper: each token's vector is the sum of three rows."""
    B, T = batch.ids.shape
    what, tokens_backward = embedding(batch.ids.ravel(), weights["tokens"])  # (N, H)
    where, positions_backward = embedding(np.tile(np.arange(T), B), weights["positions"])
    which, segments_backward = embedding(batch.segments.ravel(), weights["segments"])

    def backward(dy):
        tokens_backward(dy)
        positions_backward(dy)
        segments_backward(dy)

    return what + where + which, backward


def new_embeddings(V, H, rng, positions=512):
    sizes = {"tokens": V, "positions": positions, "segments": 2}
    return {name: Parameter(0.1 * rng.standard_normal((size, H))) for name, size in sizes.items()}


def google_embeddings(tensors):
    names = {"tokens": "word", "positions": "position", "segments": "token_type"}
    return {ours: tensors[f"embeddings.{name}_embeddings.weight"] for ours, name in names.items()}


# ---- Chapter 5. Attention ----
def softmax(s):
    exp = np.exp(s - s.max(axis=-1, keepdims=True))
    p = exp / exp.sum(axis=-1, keepdims=True)
    return p, lambda dp: p * (dp - (dp * p).sum(axis=-1, keepdims=True))


def attend(q, k, v, mask=True):
    """softmax(Q K^T / sqrt(D)) V, for matrices of shape (T, D) or for stacks of them."""
    scale = 1 / q.shape[-1] ** 0.5
    p, softmax_backward = softmax(np.where(mask, q @ k.mT * scale, -1e30))  # (..., T, T)

    def backward(dy):
        dv = p.mT @ dy
        ds = softmax_backward(dy @ v.mT) * scale
        return ds @ k, ds.mT @ q, dv  # dq, dk and dv

    return p @ v, backward


def self_attention(x, weights, real):
    """Multi-head attention between linear layers. No token attends to the padding."""
    B, T = real.shape

    def split(rows):  # (N, H) to (B, A, T, D)
        return rows.reshape(B, T, weights["heads"], -1).swapaxes(1, 2)

    def join(stack):  # (B, A, T, D) to (N, H)
        return stack.swapaxes(1, 2).reshape(B * T, -1)

    q, query_backward = linear(x, *weights["query"])  # (N, H)
    k, key_backward = linear(x, *weights["key"])
    v, value_backward = linear(x, *weights["value"])
    mixed, attend_backward = attend(split(q), split(k), split(v), real[:, None, None, :])
    y, output_backward = linear(join(mixed), *weights["output"])  # (N, H)

    def backward(dy):
        dq, dk, dv = attend_backward(split(output_backward(dy)))
        return query_backward(join(dq)) + key_backward(join(dk)) + value_backward(join(dv))

    return y, backward


def new_attention(H, A, rng):
    layers = {name: new_linear(H, H, rng) for name in ("query", "key", "value", "output")}
    return {"heads": A, **layers}


def pair(tensors, name):
    return tensors[f"{name}.weight"], tensors[f"{name}.bias"]


def google_attention(tensors, layer, A):
    name = f"encoder.layer.{layer}.attention"
    layers = {part: pair(tensors, f"{name}.self.{part}") for part in ("query", "key", "value")}
    return {"heads": A, **layers, "output": pair(tensors, f"{name}.output.dense")}


# ---- Chapter 6. GELU, layer norm and dropout ----
AREAS = np.array([(1 + math.erf(i / 1000 / 2**0.5)) / 2 for i in range(-8000, 8001)])


def phi(x):
    """The bell curve."""
    return np.exp(-0.5 * x**2) / (2 * np.pi) ** 0.5


def gelu(x):
    """x Phi(x). AREAS holds Phi, the area under the bell curve, from -8 to 8 in steps of 0.001."""
    index = np.rint(1000 * x)
    area = AREAS.take(index.astype(int) + 8000, mode="clip").astype(x.dtype)
    nearest = index / 1000
    Phi = area + (x - nearest) * phi((x + nearest) / 2)
    return x * Phi, lambda dy: dy * (Phi + x * phi(x))


def in_reverse(*backwards):
    """The backward function of a chain of operations, given theirs in the order of the chain."""

    def backward(gradient):
        for step in reversed(backwards):
            gradient = step(gradient)
        return gradient

    return backward


def feed_forward(x, expand, contract):
    wide, expand_backward = linear(x, *expand)  # (N, F)
    bent, gelu_backward = gelu(wide)
    y, contract_backward = linear(bent, *contract)  # (N, H)
    return y, in_reverse(expand_backward, gelu_backward, contract_backward)


def layer_norm(x, gamma, beta, eps=1e-12):
    centered = x - x.mean(axis=-1, keepdims=True)  # (N, H)
    sigma = np.sqrt((centered**2).mean(axis=-1, keepdims=True) + eps)  # (N, 1)
    x_hat = centered / sigma

    def backward(dy):
        gamma.grad += (dy * x_hat).sum(axis=0)
        beta.grad += dy.sum(axis=0)
        dx_hat = dy * gamma.value
        through_mean = dx_hat.mean(axis=-1, keepdims=True)
        through_sigma = x_hat * (dx_hat * x_hat).mean(axis=-1, keepdims=True)
        return (dx_hat - through_mean - through_sigma) / sigma

    return gamma.value * x_hat + beta.value, backward


def new_norm(H):
    return Parameter(np.ones(H)), Parameter(np.zeros(H))


def dropout(x, rng, rate=0.1):
    """While training, zero some numbers at random. Without a generator, do nothing."""
    factor = 1 if rng is None else (rng.random(x.shape, np.float32) >= rate) / np.float32(1 - rate)
    return x * factor, lambda dy: dy * factor


# ---- Chapter 7. The encoder ----
def new_layer(H, A, rng):
    layer = {"attention": new_attention(H, A, rng), "norm1": new_norm(H), "norm2": new_norm(H)}
    return layer | {"expand": new_linear(H, 4 * H, rng), "contract": new_linear(4 * H, H, rng)}


def encoder_layer(x, weights, real, rng=None):
    attended, attention_backward = self_attention(x, weights["attention"], real)
    attended, dropout1_backward = dropout(attended, rng)
    h, norm1_backward = layer_norm(x + attended, *weights["norm1"])  # (N, H)

    fed, feed_forward_backward = feed_forward(h, weights["expand"], weights["contract"])
    fed, dropout2_backward = dropout(fed, rng)
    y, norm2_backward = layer_norm(h + fed, *weights["norm2"])  # (N, H)

    def backward(dy):
        ds2 = norm2_backward(dy)
        dh = ds2 + feed_forward_backward(dropout2_backward(ds2))
        ds1 = norm1_backward(dh)
        return ds1 + attention_backward(dropout1_backward(ds1))

    return y, backward


def bert(batch, weights, rng=None):
    """The encoder: a vector for every token. Give it a generator to turn dropout on."""
    x, embeddings_backward = embeddings(batch, weights["embeddings"])  # (N, H)
    x, norm_backward = layer_norm(x, *weights["norm"])
    x, dropout_backward = dropout(x, rng)
    backwards = [embeddings_backward, norm_backward, dropout_backward]
    for layer in weights["layers"]:
        x, layer_backward = encoder_layer(x, layer, batch.real, rng)
        backwards.append(layer_backward)
    return x, in_reverse(*backwards)


def new_encoder(V, H, L, A, rng, positions=512):
    tables, layers = new_embeddings(V, H, rng, positions), [new_layer(H, A, rng) for _ in range(L)]
    return {"embeddings": tables, "norm": new_norm(H), "layers": layers}


def parameters_in(weights):
    """Every Parameter in a nest of dictionaries, lists and tuples."""
    if isinstance(weights, dict):
        weights = list(weights.values())
    if isinstance(weights, (list, tuple)):
        return [parameter for part in weights for parameter in parameters_in(part)]
    return [weights] if isinstance(weights, Parameter) else []


def google_encoder(tensors):
    norm, layers = pair(tensors, "embeddings.LayerNorm"), []
    H = len(tensors["embeddings.LayerNorm.weight"].value)
    while f"encoder.layer.{len(layers)}.output.dense.weight" in tensors:
        name = f"encoder.layer.{len(layers)}"
        layer = {"attention": google_attention(tensors, len(layers), A=H // 64)}  # D is always 64
        layer["norm1"] = pair(tensors, f"{name}.attention.output.LayerNorm")
        layer["expand"] = pair(tensors, f"{name}.intermediate.dense")
        layer["contract"] = pair(tensors, f"{name}.output.dense")
        layer["norm2"] = pair(tensors, f"{name}.output.LayerNorm")
        layers.append(layer)
    return {"embeddings": google_embeddings(tensors), "norm": norm, "layers": layers}


# ---- Chapter 8. Masked LM and next-sentence prediction ----
def take_rows(x, rows):
    def backward(dy):
        dx = np.zeros_like(x)
        np.add.at(dx, rows, dy)
        return dx

    return x[rows], backward


def masked_lm_head(hidden, rows, weights):
    x, rows_backward = take_rows(hidden, rows)  # (M, H)
    x, linear_backward = linear(x, *weights["transform"])
    x, gelu_backward = gelu(x)
    u, norm_backward = layer_norm(x, *weights["transform_norm"])
    z, tied_backward = linear(u, weights["embeddings"]["tokens"], weights["token_bias"])  # (M, V)
    return z, in_reverse(
        rows_backward, linear_backward, gelu_backward, norm_backward, tied_backward
    )


def load(name=BASE):
    tensors = google_tensors(name)
    weights = google_encoder(tensors) | {"token_bias": tensors["cls.predictions.bias"]}
    weights["transform"] = pair(tensors, "cls.predictions.transform.dense")
    weights["transform_norm"] = pair(tensors, "cls.predictions.transform.LayerNorm")
    weights["pooler"] = pair(tensors, "pooler.dense")
    return weights | {"classifier": pair(tensors, "cls.seq_relationship")}


def new_bert(V, H, L, A, rng, positions=512):
    weights = new_encoder(V, H, L, A, rng, positions) | {"token_bias": Parameter(np.zeros(V))}
    weights |= {"transform": new_linear(H, H, rng), "transform_norm": new_norm(H)}
    return weights | {"pooler": new_linear(H, H, rng), "classifier": new_linear(H, 2, rng)}


def fill_mask(text, weights, vocabulary, top=5):
    """The likeliest pieces for the text's [MASK], each with its probability."""
    batch, limit = pad([encode(vocabulary, text)]), len(weights["embeddings"]["positions"].value)
    rows = np.flatnonzero(batch.ids == vocabulary["[MASK]"])
    if len(rows) != 1 or batch.ids.size > limit:
        raise ValueError(f"The text needs exactly one [MASK], and at most {limit} tokens.")
    logits, _ = masked_lm_head(bert(batch, weights)[0], rows, weights)
    p, pieces = softmax(logits[0])[0], list(vocabulary)
    return [(pieces[i], float(p[i])) for i in np.argsort(-p)[:top]]


def hide_tokens(batch, vocabulary, rng, rate=0.15):
    """Choose some tokens, and mask, replace or keep each. Returns a batch, rows and answers."""
    ordinary = batch.real & ~np.isin(batch.ids, [vocabulary["[CLS]"], vocabulary["[SEP]"]])
    rows = rng.permutation(np.flatnonzero(ordinary))[: max(1, round(rate * ordinary.sum()))]
    seen, answers = batch.ids.copy(), batch.ids.flat[rows]
    options = [vocabulary["[MASK]"], rng.integers(len(vocabulary), size=len(rows)), answers]
    seen.flat[rows] = np.choose(rng.choice(3, size=len(rows), p=[0.8, 0.1, 0.1]), options)
    return Batch(seen, batch.segments, batch.real), rows, answers


def tanh(x):
    y = np.tanh(x)
    return y, lambda dy: dy * (1 - y**2)


def sentence_head(hidden, rows, weights):
    x, rows_backward = take_rows(hidden, rows)  # (B, H): the rows of [CLS]
    x, pooler_backward = linear(x, *weights["pooler"])
    x, tanh_backward = tanh(x)
    z, linear_backward = linear(x, *weights["classifier"])  # (B, K)
    return z, in_reverse(rows_backward, pooler_backward, tanh_backward, linear_backward)


def total_loss(weights, batch, tasks, rng=None):
    """The sum of the tasks' losses. A task is a head, the rows that it reads and the answers."""
    hidden, bert_backward = bert(batch, weights, rng)
    total, backwards = 0, []
    for head, rows, answers in tasks:
        logits, head_backward = head(hidden, rows, weights)
        loss, loss_backward = cross_entropy(logits, answers)
        total += loss
        backwards.append(in_reverse(head_backward, loss_backward))
    return total, lambda dloss: bert_backward(sum(backward(dloss) for backward in backwards))


# ---- Chapter 9. Pretraining from scratch ----
class AdamW:
    def __init__(self, parameters):
        self.parameters, self.t = parameters, 0
        self.m = [np.zeros_like(p.value) for p in parameters]
        self.v = [np.zeros_like(p.value) for p in parameters]

    def step(self, lr, beta1=0.9, beta2=0.999, eps=1e-6, decay=0.01):
        """Clip the gradients, move the weights, and clear the gradients."""
        self.t += 1
        length = sum(float(np.vdot(p.grad, p.grad)) for p in self.parameters) ** 0.5
        for p, m, v in zip(self.parameters, self.m, self.v):
            g = p.grad / max(1, length)
            m += (1 - beta1) * (g - m)
            v += (1 - beta2) * (g * g - v)
            m_hat, v_hat = m / (1 - beta1**self.t), v / (1 - beta2**self.t)
            pull = decay * p.value if p.value.ndim > 1 else 0
            p.value -= lr * (m_hat / (np.sqrt(v_hat) + eps) + pull)
            p.grad[...] = 0


def learning_rate(step, steps, peak):
    """Up in a straight line for a tenth of the steps, and then down in another."""
    return peak * min((step + 1) / (0.1 * steps), (steps - step) / (0.9 * steps))


def train_step(weights, batch, tasks, optimizer, lr, rng=None):
    loss, backward = total_loss(weights, batch, tasks, rng)
    backward(1.0)
    optimizer.step(lr)
    return loss


def train(weights, next_batch, steps, peak, rng=None, watch=lambda done, loss: None):
    """next_batch() gives a batch and its tasks, and a generator turns dropout on."""
    optimizer = AdamW(parameters_in(weights))
    for step in range(steps):
        batch, tasks = next_batch()
        loss = train_step(weights, batch, tasks, optimizer, learning_rate(step, steps, peak), rng)
        watch(step + 1, loss)


# ---- Chapter 10. Fine-tuning on sentences ----
def with_classifier(pretrained, classes, rng):
    """A copy of the weights to fine-tune, with a new last layer."""
    H = pretrained["embeddings"]["tokens"].value.shape[1]
    return copy.deepcopy(pretrained) | {"classifier": new_linear(H, classes, rng)}


# ---- Chapter 11. Fine-tuning on tokens ----
def token_head(hidden, rows, weights):
    x, rows_backward = take_rows(hidden, rows)  # (M, H): the rows of the words' first pieces
    z, linear_backward = linear(x, *weights["classifier"])  # (M, K)
    return z, in_reverse(rows_backward, linear_backward)


if __name__ == "__main__":
    try:
        for piece, p in fill_mask(" ".join(sys.argv[1:]), load(), google_vocabulary()):
            print(f"{piece} {p:.4f}")
    except ValueError as mistake:
        sys.exit(str(mistake))

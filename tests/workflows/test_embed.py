import tracemalloc

import numpy as np
import pytest

import minibert
from tests.helpers import assert_close, tuned

TEXTS = ["the mill turns", "fog"]


def test_layers_and_poolings(model):
    encodings = [model.tokenizer.encode(text) for text in TEXTS]
    states, _ = model.hidden_states(minibert.Batch.pack(encodings))
    first = len(encodings[0].ids)
    both = minibert.embed(model, TEXTS, layers=[0, -1], pooling="none")
    assert_close(both, np.hstack([states[0], states[2]]), 1e-6)
    summed = minibert.embed(model, TEXTS, layers=[1, 2], combine="sum", pooling="cls")
    assert_close(summed, (states[1] + states[2])[[0, first]], 1e-6)
    assert_close(minibert.embed(model, TEXTS)[1], states[2][first:].mean(axis=0), 1e-6)
    assert_close(minibert.embed(model, TEXTS, pooling="max")[0], states[2][:first].max(0), 1e-6)
    assert_close(np.linalg.norm(minibert.embed(model, TEXTS, normalize=True), axis=1), [1, 1], 1e-6)


def test_streaming_gives_the_same_file(model, tmp_path):
    texts = TEXTS * 700
    minibert.embed(model, texts, pooling="none", output=tmp_path / "a.npy")
    assert_close(np.load(tmp_path / "a.npy"), minibert.embed(model, texts, pooling="none"), 0)
    assert np.load(tmp_path / "a.lengths.npy").sum() == len(np.load(tmp_path / "a.npy"))


@pytest.mark.parametrize("job", ["embed", "predict", "prepare"])
def test_ten_times_the_input_takes_the_same_memory(job, model, tmp_path):
    classifier, peaks = tuned("classify", model).model, []
    for count in 300, 300, 3000:  # the first fills the caches
        path, out = tmp_path / "in.txt", tmp_path / f"{len(peaks)}.csv"
        path.write_bytes(b"The ferry crosses the lake in forty minutes, at dawn.\n" * count)
        tracemalloc.start()
        if job == "embed":
            texts = minibert.read_data("classify", path, labelled=False)
            minibert.embed(model, texts, output=out)
        elif job == "predict":
            minibert.predict_file(classifier, path, out)
        else:
            settings = minibert.Settings(steps=1)
            minibert.pretrain(path, model=model, next_sentence=False, settings=settings)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1]

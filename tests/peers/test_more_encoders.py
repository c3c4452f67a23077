"""XLM-R, MPNet and the multilingual MiniLM: the published models, and small ones' gradients."""

import numpy as np
import pytest

import minibert
from minibert.architectures.masked_lm import Hidden, MaskedLM
from minibert.architectures.tensors import masked_lm_shapes
from minibert.checkpoints.formats import aliases
from minibert.workflows.tasks.task import infer
from tests.helpers import TASKS, assert_close, items_for, tuned
from tests.peers.bridge import assert_same_tensors
from tests.peers.test_relatives import inputs_for, reopened, tokenizer_of

pytestmark = pytest.mark.peers
TEXTS = ["The ferry crosses the lake at dawn, " * 5, "Die Fähre fährt ab.", "渡轮在黎明出发。 🙂"]


def small(name):
    """With the real tokenizer."""
    sizes = {"hidden_size": 8, "layers": 2, "heads": 2, "feed_forward_size": 12, "positions": 160}
    config = minibert.Config(vocab_size=len(tokenizer_of(name)), **sizes)
    head = masked_lm_shapes(config)
    model = minibert.Model.create(config, tokenizer_of(name), head, architecture=name)
    with model.parameters.flat.edit() as values:
        values += 0.2 * np.random.default_rng(0).standard_normal(values.shape)
    return model


def test_xlm_r_fills_masks_as_transformers_does(transformers, torch):
    ours, name = minibert.load("xlm-r"), aliases()["xlm-r"]
    theirs = transformers.AutoModelForMaskedLM.from_pretrained(name).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    texts = [f"{text} <mask>." for text in TEXTS]
    inputs = tokenizer(texts, padding=True, return_tensors="pt")
    batch = minibert.Batch.pack([ours.tokenizer.encode(text) for text in texts], inference=True)
    assert batch.ids.tolist() == inputs["input_ids"][inputs["attention_mask"] > 0].tolist()
    with torch.no_grad(), minibert.use("cpu"):
        wanted = theirs(**inputs).logits[inputs["input_ids"] == tokenizer.mask_token_id]
        logits, _ = MaskedLM.guess(ours, batch, np.flatnonzero(batch.ids == ours.tokenizer.mask_id))
        best = minibert.fill_mask(ours, "Berlin ist die [MASK] von Deutschland.")[0][0]
    assert_close(logits, wanted.numpy(), 1e-3)
    assert best["token"] == "Hauptstadt"


@pytest.mark.parametrize("name", ["all-mpnet-base-v2", "paraphrase-multilingual-MiniLM-L12-v2"])
def test_sentence_vectors_are_the_librarys(name):
    from sentence_transformers import SentenceTransformer

    name = f"sentence-transformers/{name}"
    ours, theirs = minibert.load(name), SentenceTransformer(name, device="cpu")
    for backend in "numpy", "cpu":
        with minibert.use(backend):
            assert_close(minibert.embed(ours, TEXTS), theirs.encode(TEXTS), 1e-4)
    assert ours.tokenizer.encode(*TEXTS[1:]).ids == theirs.tokenizer(*TEXTS[1:])["input_ids"]


@pytest.mark.parametrize("name", ["xlm-r", "mpnet"])
def test_gradients_in_float64(name, tmp_path, transformers, torch):
    minibert.save(small(name), tmp_path)
    ours, theirs = reopened(tmp_path, transformers)
    assert theirs.config.model_type == {"xlm-r": "xlm-roberta", "mpnet": "mpnet"}[name]
    encodings, places = [ours.tokenizer.encode(text) for text in TEXTS], np.array([1, 3])
    logits = theirs(**inputs_for(ours, encodings)).logits[:, places].flatten(0, 1)
    other = torch.nn.functional.cross_entropy(logits, torch.tensor([7, 9] * 3))
    items = [minibert.Item([e], Hidden(places, np.array([7, 9]), None)) for e in encodings]
    loss, backward = MaskedLM.loss(ours, items, items, None)
    assert_close(loss, other.item(), 1e-8)
    other.backward()
    backward(1.0)
    assert_same_tensors(ours, theirs, "grad", 1e-8)


@pytest.mark.parametrize(
    ("name", "task_name"), [("xlm-r", "classify"), *(("mpnet", x) for x in TASKS)]
)
def test_fine_tuned_folders_open_in_transformers(name, task_name, tmp_path, transformers, torch):
    minibert.save(tuned(task_name, small(name), steps=1).model, tmp_path)
    ours, theirs = reopened(tmp_path, transformers)
    task, items = items_for(ours, 1)
    inputs = inputs_for(ours, items[0].encodings)
    out = theirs(**{key: x[None] if task_name == "choose" else x for key, x in inputs.items()})
    wanted = (
        torch.stack([out.start_logits, out.end_logits], -1) if task_name == "qa" else out.logits
    )
    (got,) = infer(task, ours, items[:1])
    assert_close(got, wanted.detach().numpy().reshape(got.shape), 1e-8)

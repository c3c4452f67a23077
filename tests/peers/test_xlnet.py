"""XLNet against transformers, on random weights."""

import numpy as np
import pytest

import minibert
from minibert.relatives.xlnet import Permutations
from minibert.workflows.tasks.task import infer
from tests.helpers import TASKS, assert_close, items_for, tuned
from tests.peers.bridge import assert_same_tensors, padded

pytestmark = pytest.mark.peers
TEXTS = [
    ("The ferry crosses the ``lake'' at dawn.", "It carries the café's mail."),
    ("Snow.", None),
]


@pytest.fixture(scope="module")
def theirs_saved(tmp_path_factory, transformers, torch):
    """A folder as transformers writes it, with XLNet's own kind of tokenizer."""
    special = ["<unk>", "<s>", "</s>", "<cls>", "<sep>", "<pad>", "<mask>", "<eod>", "<eop>"]
    pieces = [*special, "▁", "▁the", "▁ferry", "er", *map(chr, range(33, 127))]
    folder = tmp_path_factory.mktemp("xlnet")
    transformers.XLNetTokenizer([(piece, -1.0) for piece in pieces]).save_pretrained(folder)
    sizes = {"vocab_size": len(pieces), "d_model": 24, "n_layer": 3, "n_head": 4, "d_inner": 40}
    torch.manual_seed(0)
    model = transformers.XLNetLMHeadModel(transformers.XLNetConfig(**sizes))
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.2 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    return folder


@pytest.fixture
def sinusoids_in_float64(torch, monkeypatch):
    """transformers makes them in float32, even in a float64 model."""
    from transformers import XLNetModel

    def encoding(self, qlen, klen, bsz=None, device=None):
        frequencies = 10000 ** -(torch.arange(0, self.d_model, 2).double() / self.d_model)
        return self.positional_embedding(torch.arange(klen, -qlen, -1).double(), frequencies, bsz)

    monkeypatch.setattr(XLNetModel, "relative_positional_encoding", encoding)


def both_streams(folder, dtype, transformers, torch):
    """Our logits with their backward, and transformers' logits, for three tokens in each text."""
    ours = minibert.load(folder, dtype=dtype)
    theirs = transformers.XLNetLMHeadModel.from_pretrained(folder).to(getattr(torch, dtype)).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, padding_side="right")
    encodings = [ours.tokenizer.encode(*pair) for pair in TEXTS]
    each = [tokenizer(*pair, return_token_type_ids=True) for pair in TEXTS]
    assert [x["input_ids"] for x in each] == [encoding.ids for encoding in encodings]
    inputs = tokenizer.pad(each, return_tensors="pt")
    orders, longest = np.array([[30, 2, 11], [1, 3, 0]]), len(encodings[0].ids)
    turns, mapping = np.zeros((2, longest)), np.eye(longest)[orders]
    np.put_along_axis(turns, orders, [[1, 2, 3]], axis=1)
    unseen = (turns[:, None] > 0) & (turns[:, None] >= turns[:, :, None])
    masks = {"perm_mask": unseen, "target_mapping": mapping}
    wanted = theirs(**inputs, **{k: torch.tensor(x.astype(dtype)) for k, x in masks.items()})
    batch = minibert.Batch.pack(encodings)
    logits, backward = Permutations.guess(ours, batch, (batch.starts[:, None] + orders).ravel())
    return ours, theirs, logits, backward, wanted.logits.flatten(0, 1)


@pytest.mark.parametrize("backend", ["numpy", "cpu"])
def test_two_streams_in_float32(backend, theirs_saved, transformers, torch):
    with minibert.use(backend):
        *_, logits, _, wanted = both_streams(theirs_saved, "float32", transformers, torch)
    assert_close(logits, wanted.detach().numpy(), 1e-3)


@pytest.mark.usefixtures("sinusoids_in_float64")
def test_two_streams_gradients_in_float64(theirs_saved, transformers, torch):
    ours, theirs, logits, backward, wanted = both_streams(
        theirs_saved, "float64", transformers, torch
    )
    assert_close(logits, wanted.detach().numpy(), 1e-8)
    backward(dlogits := np.random.default_rng(0).standard_normal(logits.shape))
    wanted.backward(torch.tensor(dlogits))
    assert_same_tensors(ours, theirs, "grad", 1e-8)


@pytest.mark.parametrize("task_name", TASKS)
@pytest.mark.usefixtures("sinusoids_in_float64")
def test_fine_tuned_folders_open_in_transformers(
    task_name, theirs_saved, tmp_path, transformers, torch
):
    minibert.save(tuned(task_name, minibert.load(theirs_saved), steps=1).model, tmp_path)
    kind = transformers.AutoConfig.from_pretrained(tmp_path).architectures[0]
    theirs, report = getattr(transformers, kind).from_pretrained(tmp_path, output_loading_info=True)
    assert not any(report.values())
    ours = minibert.load(tmp_path, dtype=np.float64)
    task, items = items_for(ours, 1)
    wanted = []
    for encoding in items[0].encodings:
        inputs = padded([encoding])
        inputs["token_type_ids"][0, -1], inputs["attention_mask"] = 2, None
        if task_name == "choose":
            inputs = {key: x[None] for key, x in inputs.items() if x is not None}
        out = theirs.double().eval()(**inputs)
        is_qa = task_name == "qa"
        wanted.append(torch.stack([out.start_logits, out.end_logits], -1) if is_qa else out.logits)
    (got,) = infer(task, ours, items[:1])
    assert_close(got, torch.cat(wanted).detach().numpy().reshape(got.shape), 1e-8)
    theirs.save_pretrained(tmp_path)
    assert minibert.load(tmp_path).purpose.task == task_name

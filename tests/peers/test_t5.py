"""T5 and Flan-T5 against transformers."""

import numpy as np
import pytest

import minibert
from minibert.architectures.text_to_text import forced, target_loss, write
from minibert.checkpoints.formats import aliases
from minibert.ops.relative_attention import bucket_of
from tests.helpers import assert_close, small_relative, tuned
from tests.peers.bridge import assert_same_tensors, padded

pytestmark = pytest.mark.peers
PAIRS = [
    ("translate English to German: " + "The ferry left at dawn, and it was late. " * 3, "Spät!"),
    ("Snow <extra_id_0> on the  café.", "<extra_id_0> fell " + "and fell " * 9),
]


@pytest.fixture
def norms_in_float64(torch, monkeypatch):
    """transformers takes T5's mean of squares in float32, even in a float64 model."""
    from transformers.models.t5.modeling_t5 import T5LayerNorm

    def forward(self, x):
        return self.weight * x * torch.rsqrt(x.pow(2).mean(-1, True) + self.variance_epsilon)

    monkeypatch.setattr(T5LayerNorm, "forward", forward)


def their_logits(theirs, items, torch):
    targets = [torch.tensor(item.target) for item in items]
    labels = torch.nn.utils.rnn.pad_sequence(targets, batch_first=True, padding_value=-100)
    inputs = padded([item.encodings[0] for item in items], segments=False)
    return theirs(**inputs, labels=labels).logits[labels >= 0], torch.cat(targets)


def items_of(model):
    tokenizer, end = model.tokenizer, [model.tokenizer.sep_id]
    return [
        minibert.Item([tokenizer.encode(text)], [p.id for p in tokenizer.pieces(target)] + end)
        for text, target in PAIRS
    ]


@pytest.mark.parametrize("name", ["t5", "flan-t5"])
def test_tokens_logits_and_greedy_text(name, transformers, torch):
    ours = minibert.load(name)
    theirs = transformers.T5ForConditionalGeneration.from_pretrained(aliases()[name]).eval()
    tokenizer, items = transformers.AutoTokenizer.from_pretrained(aliases()[name]), items_of(ours)
    for text, pair in [*PAIRS, ("  Naïve 🙂 犬,\tx\n", None)]:
        assert ours.tokenizer.encode(text, pair).ids == tokenizer(text, pair)["input_ids"]
    ids = tokenizer("Well , it 's late . Is n't it ?")["input_ids"]
    assert ours.tokenizer.decode(ids) == tokenizer.decode(ids, skip_special_tokens=True)
    with torch.no_grad():
        wanted = their_logits(theirs, items, torch)[0].numpy()
    sources = minibert.Batch.pack([item.encodings[0] for item in items], inference=True)
    for backend in "numpy", "cpu":
        with minibert.use(backend):
            assert_close(forced(ours, sources, [item.target for item in items])[0], wanted, 1e-3)

    texts = [PAIRS[0][0], "summarize: " + PAIRS[0][0][29:], "translate English to French: Snow."]
    written = [
        theirs.generate(**tokenizer(text, return_tensors="pt"), max_new_tokens=30)[0].tolist()
        for text in texts
    ]
    with minibert.use("cpu"):
        assert write(ours, [tokenizer(text)["input_ids"] for text in texts], 30) == [
            x[1:] for x in written
        ]
        wanted = tokenizer.decode(written[0], skip_special_tokens=True)
        assert minibert.generate(ours, texts[0], tokens=30) == wanted


@pytest.mark.parametrize("name", ["t5", "flan-t5"])
@pytest.mark.usefixtures("norms_in_float64")
def test_gradients_in_float64(name, transformers, torch):
    ours, kind = minibert.load(name, dtype=np.float64), transformers.T5ForConditionalGeneration
    theirs = kind.from_pretrained(aliases()[name], dtype="float64").eval()
    items = items_of(ours)
    other = torch.nn.functional.cross_entropy(*their_logits(theirs, items, torch))
    loss, backward = target_loss(ours, items, items, None)
    assert_close(loss, other.item(), 1e-8)
    other.backward()
    backward(1.0)
    assert_same_tensors(ours, theirs, "grad", 1e-8)


@pytest.mark.parametrize("causal", [False, True])
def test_every_distance_has_the_same_bucket(causal, torch):
    from transformers.models.t5.modeling_t5 import T5Attention

    distances = np.arange(-600, 1 if causal else 600)
    wanted = T5Attention._relative_position_bucket(torch.tensor(distances), not causal)
    assert bucket_of(distances, 32, 128, causal).tolist() == wanted.tolist()


@pytest.mark.usefixtures("norms_in_float64")
def test_our_folders_open_in_transformers_and_come_back(tmp_path, transformers, torch):
    start, settings = small_relative("t5"), minibert.Settings(steps=1)
    minibert.finetune("seq2seq", "sample", model=start, output=tmp_path / "a", settings=settings)
    theirs = transformers.AutoModelForSeq2SeqLM.from_pretrained(tmp_path / "a", dtype="float64")
    theirs.save_pretrained(tmp_path / "b")
    transformers.AutoTokenizer.from_pretrained(tmp_path / "a").save_pretrained(tmp_path / "b")
    for name in "ab":
        ours = minibert.load(tmp_path / name, dtype=np.float64)
        items = items_of(ours)
        wanted = torch.nn.functional.cross_entropy(*their_logits(theirs.eval(), items, torch))
        assert_close(target_loss(ours, items, items, None)[0], wanted.item(), 1e-8)

    for task, kind in ("classify", "T5EncoderModel"), ("tag", "T5ForTokenClassification"):
        minibert.save(tuned(task, start, steps=1).model, tmp_path / task)
        ours = minibert.load(tmp_path / task, dtype=np.float64)
        theirs, report = getattr(transformers, kind).from_pretrained(
            tmp_path / task, dtype="float64", output_loading_info=True
        )
        assert not report["missing_keys"] and type(theirs).__name__ in theirs.config.architectures
        encoding = ours.tokenizer.encode("The ferry left.")
        wanted = theirs.eval()(torch.tensor([encoding.ids]), output_hidden_states=True)
        states, _ = ours.hidden_states(minibert.Batch.pack([encoding]))
        assert_close(states, torch.cat(wanted.hidden_states).detach().numpy(), 1e-8)


def test_multi30k_pairs_each_caption_with_its_translation():
    for split, count in ("train", 29000), ("dev", 1014), ("test", 1000):
        examples = list(minibert.read_data("seq2seq", "multi30k", split))
        assert len(examples) == count
        with_dogs = [example.label for example in examples[-1000:] if " dog " in example.text]
        assert np.mean(["hund" in label.lower() for label in with_dogs]) > 0.8

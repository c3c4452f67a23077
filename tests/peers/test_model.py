import numpy as np
import pytest

import minibert
from minibert.architectures import tensors
from minibert.architectures.masked_lm import Hidden, MaskedLM
from minibert.checkpoints.formats import aliases
from minibert.model.heads import masked_lm_head, next_sentence_head
from minibert.training.schedule import learning_rate
from tests.helpers import TASKS, assert_close, items_for, tuned
from tests.peers.bridge import assert_same_tensors, padded

pytestmark = pytest.mark.peers
PAIRS = [
    ("The [MASK] crosses the lake at dawn.", "It carries [MASK] cars, and the the mail."),
    ("Bees [MASK] honey.", "Snow fell."),
]


def pretraining_batch(model, torch):
    encodings = [model.tokenizer.encode(*pair) for pair in PAIRS]
    inputs, items = padded(encodings), []
    labels = torch.full(inputs["input_ids"].shape, -100)
    for row, encoding in enumerate(encodings):
        positions = np.flatnonzero(np.equal(encoding.ids, model.tokenizer.mask_id))
        labels[row, positions] = torch.tensor(2000 + positions)
        items.append(minibert.Item([encoding], Hidden(positions, 2000 + positions, row)))
    return items, inputs | {"labels": labels, "next_sentence_label": torch.tensor([0, 1])}


def both(name, transformers, dtype):
    theirs = transformers.BertForPreTraining.from_pretrained(
        aliases()[name], attn_implementation="eager", dtype=dtype
    )
    return minibert.load(name, dtype=dtype), theirs.eval()


@pytest.mark.parametrize("name", ["tiny", "base"])
def test_logits_in_float32(name, transformers, torch):
    ours, theirs = both(name, transformers, "float32")
    items, inputs = pretraining_batch(ours, torch)
    with torch.no_grad():
        wanted = theirs(**inputs)
    batch = minibert.Batch.pack([item.encodings[0] for item in items])
    for_tokens = tensors.masked_lm_weights(ours)
    for_pairs = tensors.sentence_weights(ours, tensors.NEXT_SENTENCE)
    for backend in "numpy", "cpu":
        with minibert.use(backend):
            hidden, _ = ours.encode(batch)
            logits, _ = masked_lm_head(hidden, np.arange(len(hidden)), for_tokens, ours.config)
            pair_logits, _ = next_sentence_head(hidden, batch, for_pairs, ours.config)
        assert_close(logits, wanted.prediction_logits[inputs["attention_mask"]].numpy(), 1e-3)
        assert_close(pair_logits, wanted.seq_relationship_logits.numpy(), 1e-3)


@pytest.mark.parametrize("name", ["tiny", "base"])
def test_states_and_gradients_in_float64(name, transformers, torch):
    ours, theirs = both(name, transformers, "float64")
    items, inputs = pretraining_batch(ours, torch)
    wanted, record = theirs(**inputs, output_hidden_states=True, output_attentions=True), []
    states, _ = ours.hidden_states(minibert.Batch.pack([i.encodings[0] for i in items]), record)
    for state, other in zip(states, wanted.hidden_states, strict=True):
        assert_close(state, other[inputs["attention_mask"]].detach().numpy(), 1e-8)
    assert_close(record[-1][0], wanted.attentions[-1][0].detach().numpy(), 1e-8)
    wanted.loss.backward()
    MaskedLM.loss(ours, items, items, None)[1](1.0)
    assert_same_tensors(ours, theirs, "grad", 1e-8)


def test_ten_adamw_steps(transformers, torch):
    ours, theirs = both("tiny", transformers, "float64")
    items, inputs = pretraining_batch(ours, torch)
    groups = [
        {"params": [p for p in theirs.parameters() if (p.ndim > 1) == decay], "weight_decay": rate}
        for decay, rate in ((True, 0.01), (False, 0.0))
    ]
    mine, other = minibert.AdamW(ours.parameters), torch.optim.AdamW(groups, lr=1e-3, eps=1e-6)
    schedule = transformers.get_linear_schedule_with_warmup(other, 2, 10)
    for step in range(10):
        MaskedLM.loss(ours, items, items, None)[1](1.0)
        mine.step(learning_rate(step, 10, 1e-3, 0.2))
        theirs(**inputs).loss.backward()
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), 1.0)
        other.step()
        schedule.step()
        other.zero_grad()
    assert_same_tensors(ours, theirs, "value", 1e-8)


@pytest.mark.parametrize("name", TASKS)
def test_each_tasks_loss_and_gradients(name, tmp_path, transformers, torch):
    tuned(name, "tiny", output=tmp_path)
    ours = minibert.load(tmp_path, dtype=np.float64)
    architecture = transformers.AutoConfig.from_pretrained(tmp_path).architectures[0]
    theirs, report = getattr(transformers, architecture).from_pretrained(
        tmp_path, dtype="float64", output_loading_info=True
    )
    assert not any(report.values())
    # transformers lets padding into the span softmax, so qa is compared without any.
    task, items = items_for(ours, 1 if name == "qa" else 5)
    inputs = padded([encoding for item in items for encoding in item.encodings])
    targets = [item.target for item in items]
    if name == "qa":
        inputs["start_positions"], inputs["end_positions"] = torch.tensor(targets).T
    elif name == "tag":
        inputs["labels"] = torch.full(inputs["input_ids"].shape, -100)
        for row, words in enumerate(targets):
            inputs["labels"][row, words.rows] = torch.tensor([*map(task.labels.index, words.tags)])
    else:
        if name == "choose":
            inputs = {key: x.view(5, 4, -1) for key, x in inputs.items()}
        labels = [*map(task.labels.index, targets)] if task.labels else targets
        inputs["labels"] = torch.tensor(np.array(labels))
    wanted, (loss, backward) = theirs.eval()(**inputs).loss, task.training_loss(ours, items)
    assert_close(loss, wanted.item(), 1e-8)
    wanted.backward()
    backward(1.0)
    assert_same_tensors(ours, theirs, "grad", 1e-8)


def test_sst2_reaches_080_and_transformers_predicts_the_same(tmp_path, transformers):
    settings = minibert.Settings(lr=3e-4, epochs=1)
    texts = [example.text for example in minibert.read_data("classify", "sst2", "dev")]
    with minibert.use("cpu"):
        result = minibert.finetune(
            "classify", "sst2", dev="sst2", output=tmp_path, settings=settings
        )
        ours = minibert.predict(tmp_path, texts)
    assert result.metrics["accuracy"] >= 0.80
    theirs = transformers.pipeline("text-classification", str(tmp_path))(texts, batch_size=64)
    assert [p["label"] for p in ours] == [p["label"] for p in theirs]

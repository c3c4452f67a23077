"""Other people's checkpoints, as they are."""

import numpy as np
import pytest

import minibert
from minibert.checkpoints.formats import aliases
from tests.helpers import assert_close, items_for, tuned
from tests.peers.bridge import assert_same_tensors, padded

pytestmark = pytest.mark.peers
SST2 = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("google-bert/bert-base-multilingual-cased", "Berlin ist die [MASK] von Deutschland."),
        (aliases()["tiny"], "Paris is the [MASK] of France."),  # its files do not say "uncased"
        ("distilbert/distilbert-base-uncased", "Bees make [MASK]."),
    ],
)
def test_fill_mask(name, text, transformers):
    (ours,), theirs = minibert.fill_mask(name, text), transformers.pipeline("fill-mask", name)(text)
    assert [guess["token"] for guess in ours] == [guess["token_str"] for guess in theirs]
    assert_close([g["probability"] for g in ours], [g["score"] for g in theirs], 1e-4)


def test_named_entities(transformers):
    name, text = "dslim/bert-base-NER", "Sherlock Holmes left New York for the United Nations."
    theirs = transformers.pipeline("ner", name, aggregation_strategy="first")(text)
    ours = minibert.predict(name, text)[0]["entities"]
    assert len(ours) == 3
    assert [(e["type"], e["start"], e["end"]) for e in ours] == [
        (e["entity_group"], e["start"], e["end"]) for e in theirs
    ]


def test_sentence_embeddings_are_pooled_and_normalised(transformers, torch):
    name, texts = "sentence-transformers/all-MiniLM-L6-v2", ["A Ferry leaves.", "Fog " * 300]
    inputs = transformers.AutoTokenizer.from_pretrained(name)(
        texts, padding=True, truncation=True, max_length=256, return_tensors="pt"
    )
    states = transformers.AutoModel.from_pretrained(name)(**inputs).last_hidden_state.detach()
    wanted = torch.nn.functional.normalize((states * inputs["attention_mask"][..., None]).sum(1))
    assert_close(minibert.embed(name, texts), wanted.numpy(), 1e-5)


def test_the_cross_encoder(transformers):
    name = "cross-encoder/ms-marco-MiniLM-L6-v2"
    pairs = [("what do bees make", "Bees make honey."), ("what do bees make", "It rained.")]
    model = minibert.load(name)
    theirs = transformers.AutoModelForSequenceClassification.from_pretrained(name)
    wanted = theirs(**padded([model.tokenizer.encode(*pair) for pair in pairs])).logits[:, 0]
    assert_close([p["score"] for p in minibert.predict(model, pairs)], wanted.tolist(), 1e-3)


def test_distilbert_scores_its_published_794_of_872():
    with minibert.use("cpu"):
        assert minibert.evaluate(SST2, "sst2")["accuracy"] == 794 / 872


def test_distilbert_fine_tunes_and_saves_as_distilbert(tmp_path, transformers, torch):
    with minibert.use("cpu"):
        tuned("classify", SST2, output=tmp_path)
    ours = minibert.load(tmp_path, dtype=np.float64)
    theirs = transformers.DistilBertForSequenceClassification.from_pretrained(
        tmp_path, dtype="float64"
    )
    task, items = items_for(ours, 2)
    labels = torch.tensor([task.labels.index(item.target) for item in items])
    theirs(**padded([i.encodings[0] for i in items], False), labels=labels).loss.backward()
    task.training_loss(ours, items)[1](1.0)
    assert_same_tensors(ours, theirs, "grad", 1e-8)


def test_distilbert_answers_questions():
    asked = [("What heats the oven?", "It rained. " * 150 + "The oven is heated with oak logs.")]
    (found,) = minibert.predict("distilbert/distilbert-base-cased-distilled-squad", asked)
    assert found["answer"] == "oak logs" == asked[0][1][found["start"] : found["end"]]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_what_transformers_saves_in_half_precision_shards(dtype, tmp_path, transformers):
    theirs = transformers.BertForPreTraining.from_pretrained(aliases()["tiny"], dtype=dtype)
    theirs.save_pretrained(tmp_path, max_shard_size="1MB")
    transformers.AutoTokenizer.from_pretrained(aliases()["base"]).save_pretrained(tmp_path)
    ours = minibert.load(tmp_path)
    assert len(list(tmp_path.glob("*.safetensors"))) > 1
    assert_same_tensors(ours, theirs.float(), "value", 0)
    assert ours.tokenizer.vocabulary == minibert.load_tokenizer("base").vocabulary

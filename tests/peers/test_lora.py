"""LoRA against peft."""

import numpy as np
import pytest

import minibert
from minibert.checkpoints.adapters import write_adapter
from minibert.training import loop
from minibert.training.adapting import Adapting
from minibert.training.run_folder import RunFolder
from minibert.workflows.finetune import Supervised
from tests.helpers import assert_close, items_for, small_relative, tuned
from tests.peers.bridge import padded

pytestmark = pytest.mark.peers


def test_three_steps_in_float64(tmp_path, transformers, torch):
    import peft

    start = tuned("classify", minibert.load("tiny"), steps=1).model
    minibert.save(start, tmp_path / "base")
    model = minibert.load(tmp_path / "base", dtype=np.float64)
    model.config = model.config.with_dropout(0)
    held, (task, items) = Adapting(model, 4, 0, 0), items_for(model, 6)
    with held.trained.flat.edit() as values:  # so that the first step moves A too
        values += 0.02 * np.random.default_rng(0).standard_normal(values.shape)
        values[...] = values.astype(np.float32)
    write_adapter(model, held.adapter(), 4, None, tmp_path / "adapter")
    kind = transformers.AutoModelForSequenceClassification
    base = kind.from_pretrained(tmp_path / "base", dtype="float64")
    theirs = peft.PeftModel.from_pretrained(base, tmp_path / "adapter", is_trainable=True).eval()
    trained = [p for p in theirs.parameters() if p.requires_grad]
    assert sum(p.numel() for p in trained) == held.trained.flat.value.size

    settings = minibert.Settings(steps=3, batch_size=6, lr=1e-2, warmup=0)
    folder = RunFolder(None, settings)
    loop.train(model, Supervised(task, items), settings, folder, held=held)
    groups = [{"params": [p], "weight_decay": 0.01 * (p.ndim > 1)} for p in trained]
    optimizer = torch.optim.AdamW(groups, eps=1e-6)
    inputs = padded([item.encodings[0] for item in items])
    labels = torch.tensor([task.labels.index(item.target) for item in items])
    for entry in folder.history:
        (loss := theirs(**inputs, labels=labels).loss).backward()
        norm = torch.nn.utils.clip_grad_norm_(trained, 1.0)
        assert_close([entry["loss"], entry["grad_norm"]], [loss.item(), norm.item()], 1e-8)
        for group in optimizer.param_groups:
            group["lr"] = entry["lr"]
        optimizer.step()
        optimizer.zero_grad()
    wanted = peft.get_peft_model_state_dict(theirs)
    merged = theirs.merge_and_unload().state_dict()
    for name, value in held.adapter().items():
        name = "bert." * (not name.startswith("classifier")) + name
        assert_close(value, wanted[f"base_model.model.{name}"].numpy(), 1e-8)
    for name, parameter in model.parameters.items():
        name = "bert." * (not name.startswith("classifier")) + name
        assert_close(parameter.value, merged[name].numpy(), 1e-8)


@pytest.mark.parametrize(
    ("architecture", "task"),
    [
        *(("bert", task) for task in ("regress", "tag", "qa", "choose", "retrieve")),
        *((x, "classify") for x in ("roberta", "gpt", "albert", "modernbert", "xlnet", "mpnet")),
        ("t5", "seq2seq"),
    ],
)
def test_the_adapter_alone_makes_the_saved_model_in_peft(
    architecture, task, tmp_path, transformers
):
    import peft

    minibert.save(small_relative(architecture), tmp_path / "base")
    data = [minibert.Example("The ferry", label=900), minibert.Example("Snow", label=2400)]
    options = {"model": tmp_path / "base", "output": tmp_path / "out", "lora": 2}
    settings = minibert.Settings(steps=2, batch_size=4, lr=1e-2, warmup=0)
    minibert.finetune(task, data if task == "regress" else "sample", settings=settings, **options)
    config = transformers.AutoConfig.from_pretrained(tmp_path / "out")
    kind = getattr(transformers, config.architectures[0])
    named = peft.PeftConfig.from_pretrained(tmp_path / "out/adapter").base_model_name_or_path
    base = kind.from_pretrained(named, config=config)
    merged = peft.PeftModel.from_pretrained(base, tmp_path / "out/adapter").merge_and_unload()
    wanted = kind.from_pretrained(tmp_path / "out").state_dict()
    for name, tensor in merged.state_dict().items():
        if task != "retrieve" or "pooler" not in name:  # which a retriever has no use for
            assert_close(tensor.numpy(), wanted[name].numpy(), 1e-5)

"""Fine-tune with minibert and with transformers + torch in the same way, and score both.

    python benchmarks/same_training.py qa squad1 tiny --lr 5e-4 --epochs 1

Both start from the same weights, head included, and see the same batches at the same rates. Each
draws its own dropout, so `--dropout 0` takes chance out of it. The torch model is saved, and
scored by minibert's own `evaluate`.
"""

import argparse
import json
import math
import shutil
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers

import minibert
from minibert.randomness import generator

HEADS = {
    "regress": "AutoModelForSequenceClassification",
    "tag": "AutoModelForTokenClassification",
    "classify": "AutoModelForSequenceClassification",
    "qa": "AutoModelForQuestionAnswering",
    "choose": "AutoModelForMultipleChoice",
}


def torch_inputs(task: minibert.Task, items: list[minibert.Item]) -> dict[str, torch.Tensor]:
    encodings = [encoding for item in items for encoding in item.encodings]
    ids, segments = (
        torch.nn.utils.rnn.pad_sequence([torch.tensor(getattr(e, name)) for e in encodings], True)
        for name in ("ids", "segments")
    )
    inputs = {"input_ids": ids, "token_type_ids": segments, "attention_mask": ids != 0}
    if task.name == "classify":
        return inputs | {"labels": torch.tensor([task.labels.index(i.target) for i in items])}
    if task.name == "tag":
        labels = torch.full(ids.shape, -100)
        for row, item in enumerate(items):
            labels[row, item.target.rows] = torch.tensor(
                [*map(task.labels.index, item.target.tags)]
            )
        return inputs | {"labels": labels}
    targets = torch.tensor([item.target for item in items])
    if task.name == "regress":
        return inputs | {"labels": targets}
    if task.name == "qa":
        return inputs | {"start_positions": targets[:, 0], "end_positions": targets[:, 1]}
    return {k: x.view(len(items), -1, x.shape[1]) for k, x in inputs.items()} | {"labels": targets}


def torch_loss(model: Any, inputs: dict[str, torch.Tensor], mask_padding: bool) -> torch.Tensor:
    output = model(**inputs)
    if not mask_padding:
        return output.loss
    # transformers lets the padding compete in the softmax over a window's tokens.
    losses = [
        torch.nn.functional.cross_entropy(
            output[f"{end}_logits"].masked_fill(~inputs["attention_mask"], -1e30),
            inputs[f"{end}_positions"],
        )
        for end in ("start", "end")
    ]
    return (losses[0] + losses[1]) / 2


def train_with_torch(args: argparse.Namespace, start: Path, end: Path) -> None:
    ours = minibert.load(start)
    task = minibert.Task.of(ours)
    examples = task.check(list(minibert.read_data(args.task, args.data)))
    items = [item for e in examples for item in task.prepare(e, ours.tokenizer, task.max_length)]
    torch.manual_seed(args.seed)
    model = getattr(transformers, HEADS[args.task]).from_pretrained(start).train()
    groups = [
        {"params": [p for p in model.parameters() if (p.ndim > 1) == decay], "weight_decay": rate}
        for decay, rate in ((True, 0.01), (False, 0.0))
    ]
    optimizer = torch.optim.AdamW(groups, lr=args.lr, eps=1e-6, fused=True)
    steps = args.epochs * math.ceil(len(items) / 32)
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, round(steps / 10), steps)
    for epoch in range(args.epochs):
        order = generator(args.seed, "order", epoch).permutation(len(items))
        for at in range(0, len(items), 32):
            inputs = torch_inputs(task, [items[i] for i in order[at : at + 32]])
            torch_loss(model, inputs, args.mask_padding).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
    shutil.copytree(start, end)
    model.save_pretrained(end)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=HEADS)
    parser.add_argument("data")
    parser.add_argument("model")
    parser.add_argument("--lr", type=float, required=True)
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--dropout", type=float)
    parser.add_argument("--mask-padding", action="store_true", help="for qa: as minibert does")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, minibert.use("auto"):
        start, end = Path(scratch, "start"), Path(scratch, "end")
        untrained = minibert.Settings(
            steps=1, warmup=1, seed=args.seed, dropout=args.dropout
        )  # at rate 0: only a head
        minibert.finetune(args.task, args.data, model=args.model, output=start, settings=untrained)
        settings = minibert.Settings(lr=args.lr, epochs=args.epochs, seed=args.seed)
        ours = minibert.finetune(
            args.task, args.data, model=start, dev=args.data, settings=settings
        )
        train_with_torch(args, start, end)
        print(
            json.dumps(
                {"minibert": ours.metrics, "transformers": minibert.evaluate(end, args.data)}
            )
        )


if __name__ == "__main__":
    main()

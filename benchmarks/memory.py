"""Is memory flat over many training steps whose shapes keep changing?

python benchmarks/memory.py [MODEL] [STEPS]
"""

import sys

import psutil

import minibert


def main(model_name: str = "base", steps: str = "500") -> None:
    examples = list(minibert.read_data("classify", "sst2"))
    with minibert.use("cpu"):
        settings = minibert.Settings(steps=1)
        model = minibert.finetune(
            "classify", examples[:40], model=model_name, settings=settings
        ).model
        task, optimizer = minibert.Task.of(model), minibert.AdamW(model.parameters)
        for step in range(int(steps)):
            some = examples[32 * step : 32 * step + 32]
            items = [item for e in some for item in task.prepare(e, model.tokenizer, 128)]
            task.training_loss(model, items, keys=minibert.dropout_keys(0, step, 32))[1](1.0)
            optimizer.step(2e-5)
            if (step + 1) % 50 == 0:
                print(
                    f"step {step + 1}: {psutil.Process().memory_info().rss / 1e9:.2f} GB",
                    flush=True,
                )


if __name__ == "__main__":
    main(*sys.argv[1:])

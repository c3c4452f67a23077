"""What the emulator, the executed PTX and a real GPU must all do."""

from dataclasses import replace

import pytest

import minibert
from minibert.gradcheck import model_cases
from minibert.gradcheck.cases import operation_cases
from minibert.gradcheck.conformance import check_case
from minibert_kernels.cuda.ladders import RUNGS

EVERY_RUNG = pytest.mark.parametrize(
    ("operation", "rung"), [(operation, rung) for operation in RUNGS for rung in RUNGS[operation]]
)
EVERY_LOSS = pytest.mark.parametrize("task", ["pretrain", *model_cases.EXAMPLES])


def assert_rung_conforms(operation, rung, sizes, backend="numpy"):
    kernel, taken = RUNGS[operation][rung], []

    def in_float32_only(x, *args, **options):
        result = kernel(x, *args, **options)
        taken.append(result is not NotImplemented)
        return result

    with minibert.use(**{operation: in_float32_only}):
        for case in operation_cases(sizes):
            if case.name.split(",")[0] == operation and not case.name.endswith(
                ("causal", "masked")
            ):
                taken.clear()
                report = check_case(case, backend)
                assert report and any(taken), report


def train(task, tmp_path, steps, layers=2, **options):
    """A few steps of a very small BERT, with dropout on."""
    config = replace(model_cases.CONFIG, layers=layers)
    weights = model_cases.small_model({}).parameters
    model = minibert.Model.create(config, model_cases.TOKENIZER, start_from=weights)
    output = options.pop("output", None)
    settings = minibert.Settings(steps=steps, batch_size=2, lr=0.02, warmup=0, **options)
    if task != "pretrain":
        examples = model_cases.EXAMPLES[task]
        return minibert.finetune(task, examples, model=model, output=output, settings=settings)
    (tmp_path / "text").write_bytes(b"a b c d\n\ne f g\n\nh ha c\n\nd d a")
    return minibert.pretrain(tmp_path / "text", model=model, settings=settings)


def losses(result):
    return [entry["loss"] for entry in result.history]

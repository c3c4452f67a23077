"""One library on one workload, in a process of its own. compare.py starts it and sends it orders.

Each contender gives `answer()`, numbers that the others must agree with, and `run()`, one timed
pass over the workload's batches.
"""

import json
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

Job = dict[str, Any]
Contender = tuple[Callable[[], list[float]], Callable[[], object]]
RATE = 2e-5


def _answer(vectors: Any, job: Job) -> list[float]:
    """The start of each token's vector, or all of it if the job measures fidelity."""
    return (vectors if job.get("whole") else vectors[..., :16]).ravel().tolist()


def minibert_contender(job: Job) -> Contender:
    import minibert
    from minibert.backends import backend_named, to_host

    model = minibert.load(job["model"], backend=job["backend"])
    chosen = partial(minibert.use, job["backend"], precision=job["precision"])
    encodings = [
        [minibert.Encoding([], ids, [0] * len(ids), []) for ids in batch] for batch in job["ids"]
    ]
    if not job["train"]:

        def infer() -> Any:
            with chosen():
                y, _ = model.encode(minibert.Batch.pack(encodings[0], inference=True))
            backend_named(job["backend"]).synchronize()
            return y

        return lambda: _answer(to_host(infer()), job), infer

    with chosen():
        task, optimizer = minibert.Task.of(model), minibert.AdamW(model.parameters)
    batches = [
        [minibert.Item([encoding], task.labels[label]) for encoding, label in zip(some, labels)]
        for some, labels in zip(encodings, job["labels"])
    ]
    steps = iter(range(10**9))

    def step(items: Any, dropout: bool) -> list[float]:
        keys = minibert.dropout_keys(0, next(steps), len(items)) if dropout else None
        with chosen():
            loss, backward = task.training_loss(model, items, keys=keys)
            backward(optimizer.loss_scale)
            return [optimizer.step(RATE), float(loss)]

    return (
        lambda: step(batches[0], False) + step(batches[0], False),
        lambda: [step(items, True) for items in batches],
    )


def torch_contender(job: Job) -> Contender:
    import torch
    import transformers

    torch.set_num_threads(job["threads"])
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    kind = "AutoModelForSequenceClassification" if job["train"] else "AutoModel"
    model = getattr(transformers, kind).from_pretrained(job["model"], attn_implementation="sdpa")
    device, mixed = job["backend"], job["precision"] == "mixed"
    model.to(device)
    rounding = job["rounding"] if mixed else "bfloat16"  # the same 16 bits as ours
    autocast = partial(torch.autocast, device, getattr(torch, rounding), enabled=mixed)
    fast = torch.compile(model) if job.get("compile") else model
    padded = [
        torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, batch)), batch_first=True).to(device)
        for batch in job["ids"]
    ]
    if not job["train"]:
        model.pooler = None

        def infer() -> Any:
            with torch.inference_mode(), autocast():
                y = fast(padded[0]).last_hidden_state
            if device == "cuda":
                torch.cuda.synchronize()
            return y

        return lambda: _answer(infer(), job), infer

    groups = [
        {"params": [p for p in model.parameters() if (p.ndim > 1) == decay], "weight_decay": rate}
        for decay, rate in ((True, 0.01), (False, 0.0))
    ]
    optimizer = torch.optim.AdamW(groups, lr=RATE, eps=1e-6, fused=True)
    masks = [None if ids.all() else ids != 0 for ids in padded]  # with none, attention is faster
    batches = list(zip(padded, masks, torch.tensor(job["labels"], device=device)))
    scaler = torch.amp.GradScaler(device, init_scale=2.0**10, enabled=rounding == "float16")

    def step(ids: Any, mask: Any, labels: Any, dropout: bool) -> list[float]:
        if model.training != dropout:
            model.train(dropout)
        with autocast():  # only what is timed is compiled
            loss = (fast if dropout else model)(ids, attention_mask=mask, labels=labels).loss
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
        return [norm.item(), loss.item()]

    return (
        lambda: step(*batches[0], False) + step(*batches[0], False),
        lambda: [step(*batch, True) for batch in batches],
    )


def onnx_contender(job: Job) -> Contender:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = job["threads"]
    file = Path(job["model"]) / ("int8.onnx" if job["precision"] == "int8" else "model.onnx")
    session = onnxruntime.InferenceSession(file, options)
    ids = np.array(job["ids"][0])

    def infer() -> Any:
        return session.run(None, {"ids": ids})[0]

    return lambda: _answer(infer(), job), infer


def openvino_contender(job: Job) -> Contender:
    sys.modules["openvino_telemetry"] = None  # so that it cannot be imported, and reports nothing
    import openvino

    settings = {
        "INFERENCE_NUM_THREADS": job["threads"],
        "INFERENCE_PRECISION_HINT": {"float32": "f32", "mixed": "bf16"}[job["precision"]],
        "PERFORMANCE_HINT": "LATENCY",
    }
    model = openvino.Core().compile_model(Path(job["model"]) / "model.onnx", "CPU", settings)
    request, ids = model.create_infer_request(), np.array(job["ids"][0])

    def infer() -> Any:
        return request.infer([ids], share_outputs=True)[0]

    return lambda: _answer(infer(), job), infer


def ctranslate2_contender(job: Job) -> Contender:
    import ctranslate2

    folder = str(Path(job["model"]) / "ctranslate2")
    encoder = ctranslate2.Encoder(folder, compute_type="int8", intra_threads=job["threads"])

    def infer() -> Any:
        return np.array(encoder.forward_batch(job["ids"][0]).last_hidden_state)

    return lambda: _answer(infer(), job), infer


def export(folder: str) -> None:
    """By each library's own tool, with its defaults."""
    from ctranslate2.converters import TransformersConverter
    from onnxruntime.quantization import quantize_dynamic

    export_onnx(folder)
    quantize_dynamic(Path(folder, "model.onnx"), Path(folder, "int8.onnx"))
    TransformersConverter(folder).convert(str(Path(folder, "ctranslate2")), quantization="int8")


def export_onnx(folder: str) -> None:
    import torch
    import transformers

    class Encoder(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.bert = transformers.AutoModel.from_pretrained(folder, add_pooling_layer=False)

        def forward(self, ids: Any) -> Any:
            return self.bert(ids, token_type_ids=torch.zeros_like(ids)).last_hidden_state

    torch.onnx.export(
        Encoder().eval(),
        (torch.ones(2, 8, dtype=torch.int64),),
        str(Path(folder) / "model.onnx"),
        input_names=["ids"],
        dynamic_axes={"ids": {0: "batch", 1: "length"}},
        dynamo=False,
    )


def peak_memory() -> int:
    status = Path("/proc/self/status")
    if status.exists():  # getrusage would count the parent's memory too
        return 1024 * int(status.read_text(encoding="utf-8").split("VmHWM:")[1].split()[0])
    import psutil

    memory = psutil.Process().memory_info()
    return getattr(memory, "peak_wset", memory.rss)


def serve(name: str) -> None:
    answer, run = globals()[f"{name}_contender"](json.loads(input()))
    print(json.dumps(answer()), flush=True)
    for order in sys.stdin:
        times = []
        while not times or sum(times) < float(order):
            started = time.perf_counter()
            run()
            times.append(time.perf_counter() - started)
        print(json.dumps({"seconds": float(np.median(times)), "peak": peak_memory()}), flush=True)


if __name__ == "__main__":
    export(sys.argv[2]) if sys.argv[1] == "export" else serve(sys.argv[1])

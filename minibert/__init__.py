"""minibert: the BERT to learn from.

    model = minibert.load("tiny")
    minibert.fill_mask(model, "Paris is the [MASK] of France.")

The public names are those in `__all__` here and in `ops`, `model`, `plots`, `course` and `book`.
The rest is there to be read, but is private: its names may change from release to release.
"""

from minibert import course, model, ops, plots, relatives  # noqa: F401 (relatives register)
from minibert.architectures.architecture import Architecture
from minibert.architectures.inside import look_inside
from minibert.architectures.model import Model
from minibert.arrays import Array, Backward, LossBackward
from minibert.backends import use
from minibert.checkpoints.folders import load, save
from minibert.checkpoints.tokenizer_files import load_tokenizer
from minibert.data.examples import Example
from minibert.data.items import Item
from minibert.demo.run import run_demo
from minibert.gradcheck.bench import bench_kernels
from minibert.gradcheck.checker import check_gradients
from minibert.gradcheck.conformance import check_kernels
from minibert.gradcheck.report import Report
from minibert.gradcheck.suite import check_all_gradients
from minibert.messages import MinibertError
from minibert.model.batch import Batch
from minibert.model.config import Config
from minibert.parameters import Parameter
from minibert.randomness import dropout_keys
from minibert.swapping import swappable
from minibert.text.tokenizer import Encoding, Tokenizer
from minibert.text.vocabulary import learn_vocabulary
from minibert.training.guard import AdamW
from minibert.training.settings import Settings
from minibert.workflows.attention_weights import attention_weights
from minibert.workflows.distill import distill
from minibert.workflows.download import download
from minibert.workflows.embed import embed
from minibert.workflows.examples import read_data
from minibert.workflows.explain import explain
from minibert.workflows.fill_mask import fill_mask
from minibert.workflows.finetune import Result, finetune
from minibert.workflows.generate import generate
from minibert.workflows.inference import evaluate, predict, predict_file
from minibert.workflows.multitask import multitask
from minibert.workflows.pretrain import pretrain
from minibert.workflows.search import search
from minibert.workflows.tasks.task import Task

__version__ = "0.1.0"
__all__ = [
    "AdamW",
    "Architecture",
    "Array",
    "Backward",
    "Batch",
    "Config",
    "Encoding",
    "Example",
    "Item",
    "LossBackward",
    "MinibertError",
    "Model",
    "Parameter",
    "Report",
    "Result",
    "Settings",
    "Task",
    "Tokenizer",
    "attention_weights",
    "bench_kernels",
    "check_all_gradients",
    "check_gradients",
    "check_kernels",
    "course",
    "distill",
    "download",
    "dropout_keys",
    "embed",
    "evaluate",
    "explain",
    "fill_mask",
    "finetune",
    "generate",
    "learn_vocabulary",
    "load",
    "load_tokenizer",
    "look_inside",
    "multitask",
    "ops",
    "plots",
    "predict",
    "predict_file",
    "pretrain",
    "read_data",
    "run_demo",
    "save",
    "search",
    "swappable",
    "use",
]

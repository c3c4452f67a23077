"""Commands that learn something."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import minibert
from minibert.architectures.architecture import ARCHITECTURES
from minibert.cli import options as flag
from minibert.cli import output as out
from minibert.data.documents import sentences
from minibert.data.files import require_new, write_text
from minibert.data.names import with_encoding
from minibert.model.config import SIZES
from minibert.text.internals import vocabulary_text
from minibert.training.settings import Settings
from minibert.workflows.corpora import corpus_files

Corpus = Annotated[
    list[str], Argument(help="Text files, folders of them, wikipedia, books, wikitext2 or sample.")
]


def vocab(
    corpus: Corpus,
    output: Annotated[Path, Option(help="The file to write, a piece a line.")],
    size: Annotated[int, Option(help="How many pieces.")] = 8000,
    cased: Annotated[bool, Option("--cased", help="Keep capitals and accents.")] = False,
    encoding: flag.Encoding = None,
    overwrite: flag.Overwrite = False,
    json: flag.Json = False,
) -> None:
    """Learn a WordPiece vocabulary."""
    require_new(output, overwrite)
    files = corpus_files(corpus, columns=with_encoding(None, encoding))
    texts = (text for _, text in sentences(files))
    tokenizer = minibert.learn_vocabulary(texts, size, lowercase=not cased)
    write_text(output, vocabulary_text(tokenizer))
    out.print_metrics({"size": len(tokenizer)}, json)


@flag.with_training_flags
def pretrain(
    settings: Settings,
    corpus: Corpus,
    output: flag.Output,
    recipe: Annotated[
        str, Option(help="paper, or laptop to learn most in minutes. It has its own defaults.")
    ] = "paper",
    size: Annotated[str | None, Option(help=f"A new model: {', '.join(SIZES)}.")] = None,
    architecture: Annotated[
        str | None, Option(help=f"Of a new model: {', '.join(ARCHITECTURES)}.  [default: bert]")
    ] = None,
    model: Annotated[str | None, Option(help="Go on from this model instead.")] = None,
    vocab: Annotated[str | None, Option(help="A vocabulary file, or a model that has one.")] = None,
    vocab_size: Annotated[int | None, Option(help="Else learn one.  [default: 8000]")] = None,
    quick_start: Annotated[
        bool, Option("--quick-start", help="First weights that learn sooner than the paper's.")
    ] = False,
    next_sentence: Annotated[
        bool | None,
        Option(help="Train on pairs too.  [default: for BERT and ALBERT]", show_default=False),
    ] = None,
    whole_word: Annotated[bool, Option("--whole-word", help="Mask whole words.")] = False,
    spans: Annotated[
        str | None,
        Option(help="Mask names and phrases whole: a file with one a line, or a model that tags."),
    ] = None,
    mask_rate: Annotated[
        float | None, Option(help="The fraction of tokens to guess.  [default: 0.15]")
    ] = None,
    task: Annotated[
        str | None, Option(help="The corpus is this task's data: learn from its text.")
    ] = None,
    text_column: flag.TextColumn = None,
    pair_column: flag.PairColumn = None,
    sheet: flag.Sheet = None,
    encoding: flag.Encoding = None,
    json: flag.Json = False,
) -> None:
    """Pretrain on plain text, from scratch or from a checkpoint."""
    result = minibert.pretrain(
        corpus,
        output=output,
        recipe=recipe,
        architecture=architecture,
        size=size,
        model=model,
        vocab=vocab,
        vocab_size=vocab_size,
        quick_start=quick_start,
        next_sentence=next_sentence,
        whole_word=whole_word,
        spans=spans,
        mask_rate=mask_rate,
        task=task,
        columns=flag.columns_of(text_column, pair_column, sheet=sheet),
        encoding=encoding,
        settings=settings,
    )
    out.print_metrics(result.metrics, json)


@flag.with_training_flags
def finetune(
    settings: Settings,
    task: Annotated[str, Argument(help="classify, regress, tag, qa, choose, seq2seq or retrieve.")],
    train: flag.Train,
    output: flag.Output,
    dev: flag.Dev = None,
    model: flag.ModelName = "tiny",
    frozen: Annotated[
        bool, Option("--frozen", help="Train only the head, on a learned mix of the layers.")
    ] = False,
    lora: Annotated[
        int | None, Option(metavar="RANK", help="Train only low-rank changes to the layers; try 8.")
    ] = None,
    freeze: Annotated[int, Option(help="Leave the embeddings and this many layers alone.")] = 0,
    class_weights: Annotated[
        str | None, Option(help="balanced: rare classes count as much as common ones.")
    ] = None,
    text_column: flag.TextColumn = None,
    pair_column: flag.PairColumn = None,
    label_column: flag.LabelColumn = None,
    choices_column: flag.ChoicesColumn = None,
    sheet: flag.Sheet = None,
    encoding: flag.Encoding = None,
    json: flag.Json = False,
) -> None:
    """Train a pretrained model for a task."""
    result = minibert.finetune(
        task,
        train,
        model=model,
        dev=dev,
        output=output,
        columns=flag.columns_of(text_column, pair_column, label_column, choices_column, sheet),
        encoding=encoding,
        frozen=frozen,
        lora=lora,
        freeze=freeze,
        class_weights=class_weights,
        settings=settings,
    )
    out.print_metrics(result.metrics, json)

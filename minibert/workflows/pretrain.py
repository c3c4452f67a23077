"""Pretrain on text files: from scratch, or going on from a checkpoint."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from minibert.architectures.architecture import Architecture, as_architecture
from minibert.architectures.model import Model, model_class
from minibert.architectures.pretraining import Options
from minibert.checked import look_up
from minibert.checkpoints.folders import as_model
from minibert.checkpoints.tokenizer_files import load_tokenizer
from minibert.data.columns import Columns
from minibert.data.corpus import Corpus
from minibert.data.files import PathLike
from minibert.data.names import with_encoding
from minibert.data.token_cache import CachedText
from minibert.messages import MinibertError, log
from minibert.model.config import Config
from minibert.text.tokenizer import Tokenizer
from minibert.training import loop
from minibert.training.length import tokens_in
from minibert.training.ranks import together
from minibert.training.run_folder import RunFolder
from minibert.training.settings import (
    DefaultFloat,
    Settings,
    filled_in,
    has_length,
    sequence_length,
    was_given,
)
from minibert.training.watching import Callback
from minibert.workflows.corpora import held_out_passages, reader
from minibert.workflows.exams import pretraining_exam
from minibert.workflows.finetune import TUNING_RATE, Result, inherited, tuning_rate
from minibert.workflows.new_model import new_model
from minibert.workflows.phrases import Spans, phrase_texts, phrases_in
from minibert.workflows.recipes import RECIPES

_MASK_RATE = DefaultFloat(0.15)
_MOST_EPOCHS = 20  # that a recipe takes over a corpus that is too small for its tokens


@together()
def pretrain(
    corpus: PathLike | Sequence[PathLike],
    *,
    output: PathLike | None = None,
    recipe: str = "paper",
    architecture: Architecture | str | None = None,
    size: str | Config | None = None,
    model: Model | PathLike | None = None,
    vocab: Tokenizer | PathLike | None = None,
    vocab_size: int | None = None,
    quick_start: bool = False,
    next_sentence: bool | None = None,
    whole_word: bool = False,
    spans: Spans | None = None,
    mask_rate: float | None = _MASK_RATE,
    task: str | None = None,
    columns: Columns | None = None,
    encoding: str | None = None,
    settings: Settings = Settings(),
    callback: Callback | None = None,
) -> Result:
    """Train a new model of some `size`, or a copy of `model`.

    The `recipe`, "paper" or "laptop", decides whatever you leave out. The paper's makes a "tiny"
    "bert", learns a `vocab_size` of 8,000 from the corpus, and has a `mask_rate` of 0.15.
    `architecture` names another, such as "gpt" or your own, and `vocab` gives a vocabulary.
    `quick_start` gives first weights that leave the unigram plateau sooner than the paper's.
    `spans` are names and phrases to mask whole: a list, a file of them, or a tagger to find them.
    With `task`, the corpus is that task's training data, of which only the text is used.
    `callback(entry, model)` is called after each step, with that step's entry of the history.
    """
    plan = look_up("recipe", recipe, RECIPES)
    columns = with_encoding(columns, encoding)
    if model is not None and (architecture or size or vocab or vocab_size or quick_start):
        raise MinibertError("--model brings its own size, vocabulary and weights; give it alone.")
    if vocab and vocab_size:
        raise MinibertError("Give --vocab or --vocab-size, not both.")
    if mask_rate is not None and not 0 < mask_rate <= 1:
        raise MinibertError(f"--mask-rate must be a fraction above 0, not {mask_rate}.")
    chosen = as_architecture(architecture or plan.architecture)
    folder = RunFolder(output, settings)
    place = None if output is None else Path(output).expanduser()
    sentences = reader(corpus, task, columns, place)
    source = CachedText(sentences)
    start = None if model is None else as_model(model, move=False)
    kind = type(start) if start else model_class(chosen)
    architecture = kind.architecture
    objective = architecture.pretraining
    given = {
        "--whole-word": whole_word,
        "--spans": spans is not None,
        "--next-sentence": next_sentence,
    }
    given["--mask-rate"] = mask_rate not in (None, 0.15) and not objective.takes_a_rate
    if not objective.masked and (unused := [flag for flag, x in given.items() if x]):
        lacks = (
            "hides tokens in its own way"
            if objective.takes_a_rate
            else "learns from neither masks nor pairs"
        )
        raise MinibertError(f"{architecture.name} {lacks}; leave out {' and '.join(unused)}.")
    if quick_start and not architecture.quick_start:
        raise MinibertError(
            f"--quick-start is for a Transformer's table of positions, and {architecture.name} has "
            "none; leave it out."
        )
    if next_sentence is None:
        next_sentence = objective.paired
    listed = None if spans is None else phrase_texts(spans, sentences, encoding)
    settings = filled_in(settings, plan.settings)
    mask_rate = mask_rate if mask_rate and was_given(mask_rate) else plan.mask_rate

    if start:
        config, tokenizer, rate = start.config, start.tokenizer, tuning_rate(start)
    else:
        config = size if isinstance(size, Config) else Config.of_size(size) if size else plan.size
        if vocab is None:
            learned = source.vocabulary(vocab_size or plan.vocab_size)
            vocab = Tokenizer([*learned.vocabulary, *objective.reserved])
        tokenizer = vocab if isinstance(vocab, Tokenizer) else load_tokenizer(vocab)
        rate = plan.rate(config.hidden_size) * architecture.rate_factor
        config = plan.config_for(architecture, replace(config, vocab_size=len(tokenizer)))
    if objective.masked and tokenizer.mask_id < 0:
        raise MinibertError("This vocabulary has no [MASK]; choose another, or --architecture gpt.")
    if settings.dropout is not None:
        config = config.with_dropout(settings.dropout)
    max_length = sequence_length(settings, config.positions, 128)
    settings = replace(settings, lr=settings.lr or float(f"{rate:.0e}"), max_length=max_length)
    model = new_model(config, tokenizer, next_sentence, settings.seed, start, kind)
    if objective.left_to_right:  # so that `generate` stays among the positions that were trained
        known = (start.purpose.max_length or config.positions) if start else 0
        model.purpose = replace(model.purpose, max_length=max(max_length, known))
    if start:
        model.purpose = replace(model.purpose, options=inherited(start))
    if quick_start and architecture.quick_start:
        architecture.quick_start(model)

    with Corpus(source.tokens(tokenizer), tokenizer, max_length - 2 - next_sentence) as text:
        mixed = next_sentence and objective.pairs_mix_documents
        kept, held = held_out_passages(text.documents, mixed)
        log.info(text.summary)
        phrases = None if listed is None else phrases_in(listed, tokenizer, text)
        options = Options(mask_rate, whole_word, next_sentence, plan.mixture, phrases)
        training = objective(text, kept, tokenizer, options)
        if plan.first_weights and plan.is_for(architecture) and not start:
            plan.first_weights(model, training.frequencies)
            model.purpose = replace(model.purpose, options={TUNING_RATE: rate * plan.tuning_share})
        if plan.tokens and not has_length(settings):
            most = round(_MOST_EPOCHS * tokens_in(training))
            settings = replace(settings, tokens=min(plan.tokens, most))
        exam = pretraining_exam(model, training, held)
        with folder:
            loop.train(model, training, settings, folder, exam=exam, callback=callback)
            folder.save_model(model)
            metrics = training.scores(model, training.held_out(held))
            metrics["parameters"] = model.parameters.flat.value.size
            folder.finish(metrics, metrics["unigram_loss"] if objective.loss_in_nats else None)
    if objective.masked and metrics["mlm_loss"] > metrics["unigram_loss"] - 0.3:
        quicker = ", --quick-start" * bool(architecture.quick_start and not quick_start)
        log.info(
            "The loss is not far below the unigram baseline yet. A new BERT sits there until "
            "attention finds its neighbours, which takes more --steps"
            + (f"{quicker} or --recipe laptop." if recipe == "paper" else ".")
        )
    return Result(model, metrics, folder.history)

"""Commands that draw what a model does."""

from pathlib import Path
from typing import Annotated

from typer import Option

import minibert
from minibert import plots
from minibert.cli import options as flag
from minibert.cli import output as out
from minibert.data.files import require_new
from minibert.messages import MinibertError
from minibert.workflows.explain import METHODS


def attention(
    text: str,
    pair: Annotated[str | None, Option(help="A second text.")] = None,
    model: flag.ModelName = "tiny",
    output: Annotated[
        Path, Option(help="A .html page of every layer, or a .png, .svg or .pdf of one.")
    ] = Path("attention.html"),
    layer: Annotated[int | None, Option(help="For a picture, from 1.  [default: the last]")] = None,
    head: Annotated[int | None, Option(help="For a picture, from 1.  [default: all]")] = None,
    lines: Annotated[bool, Option("--lines", help="Draw lines, not heat maps.")] = False,
    overwrite: flag.Overwrite = False,
    json: flag.Json = False,
) -> None:
    """Draw which tokens attend to which."""
    require_new(output, overwrite)
    is_page = output.suffix.lower() == ".html"
    if is_page and (lines or layer is not None or head is not None):
        raise MinibertError("--layer, --head and --lines are for a picture: add --output NAME.png.")
    tokens, weights = minibert.attention_weights(model, text, pair)
    layers, heads = weights.shape[:2]
    for name, number, most in ("layer", layer, layers), ("head", head, heads):
        if number is not None and not 1 <= number <= most:
            raise MinibertError(f"--{name} must be from 1 to {most} for this model, not {number}.")
    if is_page:
        plots.save(plots.attention_page(tokens, weights), output, overwrite=overwrite)
    else:
        layer, chosen = layer or layers, [head - 1] if head else range(heads)
        draw = plots.attention_lines if lines else plots.attention_heatmap
        titles = [f"layer {layer}, head {index + 1}" for index in chosen]
        figure = draw(tokens, weights[layer - 1, chosen], titles=titles)
        plots.save(figure, output, overwrite=overwrite)
    out.print_metrics({"output": str(output)}, json)


def explain(
    text: str,
    model: flag.ModelName,
    pair: Annotated[str | None, Option(help="A second text.")] = None,
    method: Annotated[str, Option(help=f"{' or '.join(METHODS)}.")] = METHODS[0],
    label: Annotated[str | None, Option(help="To explain.  [default: the predicted one]")] = None,
    steps: Annotated[int | None, Option(help="Of the integral.  [default: enough]")] = None,
    output: Annotated[
        Path | None, Option(help="Shade the text in a .html page, or a .png, .svg or .pdf.")
    ] = None,
    overwrite: flag.Overwrite = False,
    max_length: flag.MaxLength = None,
    backend: flag.Backend = "auto",
    precision: flag.Precision = "float32",
    json: flag.Json = False,
) -> None:
    """Say which tokens made a fine-tuned model answer as it did."""
    if output:
        require_new(output, overwrite)
    with flag.running_on(backend, precision):
        found = minibert.explain(
            model, text, pair, method=method, label=label, steps=steps, max_length=max_length
        )
    if output:
        draw = plots.shaded_page if output.suffix.lower() == ".html" else plots.shaded_text
        plots.save(draw(found), output, overwrite=overwrite)
    if json:
        out.print_json(found)
        return
    for token, score in zip(found["tokens"], found["scores"]):
        out.say(f"{score + 0:+9.4f} ", token)
    what = "The score" if found["label"] is None else f"The logit of {found['label']}"
    out.say(
        f"{what} changes by {found['change']:+.4f} from a blank text. The scores add up to "
        f"{sum(found['scores']):+.4f}, which is {found['error']:.1%} off."
    )

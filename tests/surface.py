"""The public names, as a table. `python -m tests.surface` rewrites docs/api.md from it."""

import dataclasses
import functools
import importlib
import inspect
import pydoc
import re
from pathlib import Path

import typer

from minibert.cli import app

MODULES = [
    "minibert",
    "minibert.ops",
    "minibert.model",
    "minibert.plots",
    "minibert.course",
    "minibert.book",
    "minibert_kernels.gpu",
    "minibert_kernels.cuda.ladders",
]
# Callers get these from functions. Their attributes are public, but not how they are made.
RETURNED = {
    "Model.parameters": "minibert.parameters.Parameters",
    "Model.purpose": "minibert.architectures.model.Purpose",
    "look_inside()": "minibert.architectures.inside.Activations",
    "Report.findings[i]": "minibert.gradcheck.report.Finding",
    "plots.attention_page()": "minibert.plots.page.Page",
    "course.check()": "minibert.course.results.Feedback",
    "course.check().tests[i]": "minibert.course.results.Outcome",
    "course.grade()": "minibert.course.results.Grades",
    "Launch.faults[i]": "minibert_kernels.emulator.report.Fault",
    "Launch.accesses[i]": "minibert_kernels.emulator.report.Access",
}
_NEVER_BUILT = {"KernelFault", "Launch", "Model", "Report", "Work"}
PAGE = Path(__file__).parents[1] / "docs/api.md"
_INTRODUCTION = """# API reference

These names, and the commands' flags, are kept from release to release. Every other module is there
to be read, but is private. A class that is shown without arguments is not for you to construct.
`help(name)` has the rest of each description. The legend of shapes is in
[Architecture](architecture.md).

<!-- Written by `python -m tests.surface`. -->
"""


def parameters(function):
    """As a caller writes them: "text", "pair=None", "*", "top_k=5"."""
    words = []
    for p in inspect.signature(function).parameters.values():
        if p.kind == p.KEYWORD_ONLY and not any(word.startswith("*") for word in words):
            words.append("*")
        stars = {p.VAR_POSITIONAL: "*", p.VAR_KEYWORD: "**"}.get(p.kind, "")
        if p.name != "self" and not p.name.startswith("_"):
            words.append(stars + p.name + ("" if p.default is p.empty else f"={_short(p.default)}"))
    return words


def _short(default):
    if dataclasses.is_dataclass(default) and not isinstance(default, type):
        return f"{type(default).__name__}()"
    return getattr(default, "__name__", None) or repr(default)


def _attributes(kind):
    """What a class declares, and what its constructor stores."""
    names = [*inspect.get_annotations(kind), *vars(kind)]
    if "__init__" in vars(kind) and not dataclasses.is_dataclass(kind):
        stores = re.findall(r"^ +(self\..*?) = ", inspect.getsource(kind.__init__), re.MULTILINE)
        names += re.findall(r"self\.(\w+)", " ".join(stores))
    return [name for name in dict.fromkeys(names) if not name.startswith("_")]


def entries(module):
    """(name, its parameters or None, its description) for each name and each class's members."""
    for name in module.__all__:
        value = getattr(module, name)
        ours = getattr(value, "__module__", "").startswith("minibert")
        if inspect.isfunction(inspect.unwrap(value) if ours else value):
            yield name, parameters(value), _summary(value)
        elif inspect.isclass(value) and ours:
            built = {"__init__", "__new__"} & vars(value).keys() and name not in _NEVER_BUILT
            yield name, parameters(value) if built else None, _summary(value)
            for member in _attributes(value):
                found = getattr(value, member, None)
                is_method = inspect.isroutine(found) and callable(found)
                told = is_method or isinstance(found, property | functools.cached_property)
                signature = parameters(found) if is_method else None
                yield f"{name}.{member}", signature, _summary(found) if told else ""
        elif not inspect.ismodule(value):
            yield name, None, ""


def _summary(value):
    text = inspect.cleandoc(value.__doc__ or "").partition("\n\n")[0]
    made_up = text.startswith(f"{getattr(value, '__name__', '')}(")  # a dataclass's own
    return "" if made_up else " ".join(text.split())


def commands(command=None, name="minibert"):
    command = command or typer.main.get_command(app)
    for word, part in getattr(command, "commands", {}).items():
        yield from commands(part, f"{name} {word}")
    if not hasattr(command, "commands") or command.params:
        options = [p for p in command.params if p.param_type_name == "option"]
        arguments = [p.name + "=" * (not p.required) for p in command.params if p not in options]
        flags = [f + "=" * (not p.required) for p in options for f in p.opts + p.secondary_opts]
        yield name, [*arguments, "*", *flags]


def returned():
    for where, path in RETURNED.items():
        yield where, _attributes(pydoc.locate(path))


def surface():
    """Each public name or command, with its parameters if it takes any."""
    found = dict(commands())
    found |= {f"{where}.{name}": None for where, names in returned() for name in names}
    for module in map(importlib.import_module, MODULES):
        found |= {f"{module.__name__}.{name}": words for name, words, _ in entries(module)}
    return found


def reference():
    lines = [_INTRODUCTION]
    for module in map(importlib.import_module, MODULES):
        lines += [f"## `{module.__name__}`\n", "| Name | What |", "|---|---|"]
        rows = list(entries(module))
        for name, words, summary in rows:
            if "." in name and words is None and not summary:
                continue  # a plain attribute, which its class's row lists
            plain = [n for n, w, s in rows if n.startswith(f"{name}.") and w is None and not s]
            given = {word.partition("=")[0] for word in words or ()}
            if extra := [n for n in (n.partition(".")[2] for n in plain) if n not in given]:
                summary += f" Has {', '.join(f'`{n}`' for n in extra)}."
            call = name if words is None else f"{name}({', '.join(words)})"
            lines.append(f"| `{call}` | {summary.strip().replace('|', '&#124;')} |")
        lines.append("")
    lines += ["## Returned objects\n", "| Object | Attributes |", "|---|---|"]
    lines += [f"| `{where}` | `{'`, `'.join(names)}` |" for where, names in returned()]
    return "\n".join([*lines, "", "`Model.parameters` also maps each name to its `Parameter`.", ""])


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")

"""Make the API reference from the public names and their docstrings, so that it cannot fall behind them."""

import dataclasses
import inspect
import re
import textwrap

import griffe

import fhat
from fhat.models.supervised import Supervised

VERBS = ("fit", "fit_stats", "predict", "predict_proba", "scores")


def on_page_markdown(markdown: str, **_: object) -> str:
    return markdown.replace("<!-- public names -->", "\n\n".join(_entry(getattr(fhat, name)) for name in dir(fhat)))


def _entry(value) -> str:
    entry = f"::: {value.__module__}.{value.__name__}" if callable(value) else f"::: {value.__name__}"
    if not hasattr(value, "get_params"):
        return entry
    return f"{entry}\n    options:\n      members: {_members(value)}\n      inherited_members: true"


def _members(model) -> list[str]:
    """Return a model's own verbs and results. Its options are in its signature, and its records are for saving."""
    fields = {field.name: field for field in dataclasses.fields(model)}
    results = [name for name, field in fields.items() if "fhat." not in str(field.type) or name.startswith("model")]
    names = {name for name in [*dir(model), *results] if name.endswith("_") or _is_verb(getattr(model, name, None))}
    shared = {*dir(Supervised), *(field.name for field in dataclasses.fields(Supervised)), "positive", "finish"}
    changed = {name for name in VERBS if getattr(model, name, None) not in (None, getattr(Supervised, name))}
    return sorted(name for name in (names - shared) | changed if not name.startswith("_"))


def _is_verb(attribute) -> bool:
    return inspect.isfunction(attribute) or isinstance(attribute, property)


class FenceExamples(griffe.Extension):
    """Show a model's options, and a docstring's `>>>` examples, as code."""

    def on_instance(self, *, obj: griffe.Object, **_: object) -> None:
        if not obj.docstring:
            return
        obj.docstring.value = re.sub(r"(?m)^>>> .*(\n.+)*", r"```pycon\n\g<0>\n```", obj.docstring.value)
        if obj.is_class and hasattr(model := getattr(fhat, obj.name, None), "get_params"):
            signature = inspect.signature(model)
            options = [option.replace(annotation=option.empty) for option in signature.parameters.values()]
            call = textwrap.fill(f"{obj.name}{inspect.Signature(options)}", 80, subsequent_indent="    ")
            obj.docstring.value = f"```python\n{call}\n```\n\n{obj.docstring.value}"

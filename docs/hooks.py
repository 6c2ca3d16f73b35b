"""Make the API reference from the public names and their docstrings, so that it cannot fall behind them."""

import inspect
import re
import textwrap

import griffe

import fhat
from fhat.models.supervised import Supervised


def on_page_markdown(markdown: str, **_: object) -> str:
    return markdown.replace("<!-- public names -->", "\n\n".join(_entry(getattr(fhat, name)) for name in dir(fhat)))


def _entry(value) -> str:
    entry = f"::: {value.__module__}.{value.__name__}" if callable(value) else f"::: {value.__name__}"
    if not hasattr(value, "get_params"):
        return entry
    # What every model has is shown once, and what only resampling calls is left out.
    own = set(dir(value)) - set(dir(Supervised)) - {"finish"}
    if getattr(value, "fit_stats", Supervised.fit_stats) is not Supervised.fit_stats:
        own.add("fit_stats")
    own |= {name for name in ("fit", "predict", "predict_proba", "save") if name in vars(value)}
    members = sorted(name for name in own if not name.startswith("_"))
    return f"{entry}\n    options:\n      members: {members}\n      inherited_members: true"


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

"""A model written out as the Python that builds it."""

from dataclasses import MISSING, fields
from typing import Any

import numpy as np
import pandas as pd

from fhat.core.records import STORABLE
from fhat.models.meta.foreign import Foreign


def source(value: Any, imports: dict[str, set[str]]) -> str:
    """Return an expression for `value`, and add the names that it needs to `imports`, by module."""
    kind = type(value)
    if isinstance(value, np.ndarray | np.generic | pd.Series):
        return repr(value.tolist())
    if isinstance(value, list | tuple):
        items = ", ".join(source(item, imports) for item in value)
        return f"({items})" if kind is tuple and len(value) > 1 else f"[{items}]"
    if STORABLE.get(kind.__name__) is kind:
        imports.setdefault(kind.__module__ if kind is Foreign else "fhat", set()).add(kind.__name__)
        arguments = [
            (f"{option.name}=" if option.kw_only else "") + source(getattr(value, option.name), imports)
            for option in sorted(fields(value), key=lambda option: bool(option.kw_only))
            if option.init and (option.default is MISSING or repr(getattr(value, option.name)) != repr(option.default))
        ]
        return f"{kind.__name__}({', '.join(arguments)})"
    if hasattr(value, "get_params"):  # Another library's estimator, which writes itself.
        for part in (value, *value.get_params().values()):
            if hasattr(part, "get_params"):
                imports.setdefault(type(part).__module__.partition("._")[0], set()).add(type(part).__name__)
    return repr(value)

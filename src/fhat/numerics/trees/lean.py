"""Kernels that allocate nothing, and so need not count references to their arrays.

A tree has many small nodes, where that counting takes a quarter of the time.
"""

from typing import Any, TypeAlias

import numpy as np

from fhat.core.kernel import Function, kernel

Whole: TypeAlias = int | np.int64
"""Given a literal, a kernel would be compiled again for that value; `np.int64(0)` avoids it."""


def lean(function: Function) -> Function:
    """Compile a kernel that makes no array."""
    return _with(function, _nrt=False, no_cfunc_wrapper=True)


def inner(function: Function) -> Function:
    """Compile a lean kernel for other kernels only. It has no entry from Python, which is slow to compile."""
    return _with(function, _nrt=False, no_cfunc_wrapper=True, no_cpython_wrapper=True)


def _with(function: Function, **options: bool) -> Function:
    made: Any = kernel(function)
    made.options |= options
    return made  # type: ignore[no-any-return]

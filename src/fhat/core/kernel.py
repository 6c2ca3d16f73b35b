"""The decorator of all compiled code.

A kernel may call kernels of its own file only: Numba's cache does not notice changes in other files.
Callers fix each argument's dtype and layout, so that a kernel compiles once.
"""

import sys
import threading
from collections.abc import Callable
from functools import cache, update_wrapper
from typing import Any, TypeVar, cast, overload

import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

_loading = threading.RLock()


@overload
def kernel(function: Function, /) -> Function: ...
@overload
def kernel(*, reorder: bool = False, inline: bool = False) -> Callable[[Function], Function]: ...
def kernel(function: Any = None, /, *, reorder: bool = False, inline: bool = False) -> Any:
    """Compile a function with Numba on its first call, cached on disk and free of the GIL.

    `reorder` lets sums be regrouped, which vectorises them; NaN and infinity keep their meaning.
    `inline` merges a small helper into the kernels that call it.
    """
    options = {
        "nogil": True,
        "error_model": "numpy",
        "fastmath": {"reassoc", "contract", "nsz"} if reorder else False,
        "inline": "always" if inline else "never",
    }
    if function is None:
        return lambda function: _Kernel(function, options)
    return _Kernel(function, options)


class _Kernel:
    """Stands in for a kernel until one in its file is called, as Numba takes long to import."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        update_wrapper(self, function)
        self.function, self.options = function, options
        self.compiled: Callable[..., Any] | None = None

    def __call__(self, *arguments: Any) -> Any:
        if self.compiled is None:
            with _loading:
                # Kernels find each other through their module, which must now hold the real ones.
                scope = self.function.__globals__
                peers = {name: peer for name, peer in scope.items() if isinstance(peer, _Kernel)}
                loaded = {name: peer.compiled or peer._dispatcher() for name, peer in peers.items()}
                scope.update(loaded)
                for name, peer in peers.items():
                    peer.compiled = loaded[name]
        return cast(Callable[..., Any], self.compiled)(*arguments)

    def _dispatcher(self) -> Any:
        import numba

        _announce_compiling()
        try:
            return numba.njit(self.function, cache=True, **self.options)
        except RuntimeError:  # No folder can be written.
            return numba.njit(self.function, **self.options)


@cache
def _announce_compiling() -> None:
    """Arrange for one line on standard error when a kernel is first compiled, as that pause needs explaining."""
    from numba.core import event

    said = False

    def on_start(_: object, started: Any) -> None:
        nonlocal said
        if not said and started.data["dispatcher"].py_func.__module__.startswith("fhat."):
            said = True
            print("fhat is compiling the kernels that it needs, once for each installation.", file=sys.stderr)

    listener = type("Announcer", (event.Listener,), {"on_start": on_start, "on_end": lambda *_: None})
    event.register("numba:compile", listener())


def frozen(values: Any, dtype: Any = np.float64) -> np.ndarray[Any, Any]:
    """Return `values` as a contiguous, read-only array, copied only if need be.

    Numba compiles anew for writable and for read-only arrays, and users' arrays come as both.
    """
    view = np.ascontiguousarray(values, dtype=dtype).view()
    view.flags.writeable = False
    return view

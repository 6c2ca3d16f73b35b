import subprocess
import sys

import numpy as np

from fhat.core import kernel


def first(values):
    return values[0]


def test_a_hint_is_passed_on_only_if_numba_knows_it(monkeypatch):
    monkeypatch.setitem(kernel._LEAN, "withdrawn", True)
    lean = kernel.kernel(lean=True)(first)
    assert lean(np.array([3.0])) == 3
    assert "withdrawn" not in lean.compiled.targetoptions
    assert lean.compiled.targetoptions["_nrt"] is False, "Numba has dropped `_nrt`, and trees will grow more slowly"


def test_a_kernel_that_cannot_be_cached_runs_and_says_so():
    script = "from fhat.core.kernel import kernel; __name__ = 'fhat.nowhere'; print(kernel(lambda: 7)())"
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert run.stdout == "7\n"
    assert "in every run" in run.stderr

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

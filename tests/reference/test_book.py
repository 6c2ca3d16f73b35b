"""fhat gives R's numbers on the book's tables. `book.R` wrote each case: Python to run, and what R got."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fhat as fh

CASES = json.loads(Path(__file__).with_name("book.json").read_text())


@pytest.mark.filterwarnings("ignore::fhat.FhatWarning")
@pytest.mark.parametrize("name", CASES)
def test_matches_r(name):
    case = CASES[name]
    data = fh.datasets.load(case["table"]).dropna()
    scope = {"fh": fh, "np": np, "data": data, "new": pd.DataFrame(case["new"]), "folds": np.arange(len(data)) % 10}
    exec(case["code"] if isinstance(case["code"], str) else "\n".join(case["code"]), scope)
    for check in case["checks"]:
        got = np.asarray(eval(check["python"], scope), dtype=float).ravel()
        want, tolerance = np.array(check["want"], dtype=float), check["tol"]
        assert got.shape == want.shape, check["python"]
        if check["how"] == "at_most":
            assert (got <= want * (1 + tolerance)).all(), check["python"]
        elif check["how"] == "scale":
            np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * abs(want).max(), err_msg=check["python"])
        else:
            np.testing.assert_allclose(got, want, rtol=tolerance, atol=1e-300, err_msg=check["python"])

from itertools import pairwise

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def table():
    """Sorted by `g`, so that partitions lack levels; `rare` has a level in one row, and `gappy` has gaps."""
    rng = np.random.default_rng(3)
    n = 403
    frame = pd.DataFrame({"x": rng.normal(size=n), "z": rng.gamma(3, size=n), "w": rng.uniform(0.5, 2, n)})
    frame["g"] = np.sort(rng.choice(["c", "a", "b"], n))[::-1]
    frame["rare"] = np.where(np.arange(n) == 77, "one", rng.choice(["p", "q"], n))
    frame["gappy"] = np.where(rng.random(n) < 0.1, np.nan, rng.normal(size=n))
    frame["y"] = 5 + 2 * frame.x - 0.3 * frame.z + (frame.g == "c") + rng.normal(size=n)
    frame["sold"] = np.where(frame.x + rng.logistic(size=n) > 0, "Yes", "No")
    frame["count"] = rng.poisson(frame.w * np.exp(0.5 * frame.x))
    return frame


@pytest.fixture(scope="session")
def cut():
    """Cut a table at these rows. By default, one partition is empty and one has a single row."""

    def cut(frame, at=(0, 130, 130, 131, None)):
        parts = [frame.iloc[start:stop] for start, stop in pairwise(at)]
        return dd.from_delayed([dask.delayed(part) for part in parts], meta=frame.iloc[:0], verify_meta=False)

    return cut


@pytest.fixture
def one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield

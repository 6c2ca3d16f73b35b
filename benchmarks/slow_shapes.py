"""The shapes on which fhat is known to be slow, beside scikit-learn where it does the same job.

Usage: .venv/bin/python benchmarks/slow_shapes.py
The columns are independent and normal, and ten of them hold the signal. Times are seconds on all cores, after a fit to
a corner of the table has loaded the code.
"""

import time
import warnings

import numpy as np
from sklearn import cross_decomposition, decomposition, linear_model, svm
from sklearn.base import clone, is_classifier

import fhat as fh

JOBS = {  # Rows, columns, fhat's model, and the peer.
    "Ridge, tuned": (500, 10_000, fh.Ridge(), linear_model.RidgeCV(np.geomspace(1, 1e6, 100))),
    "Elastic net, tuned": (6000, 2000, fh.ElasticNet(), None),
    "Linear SVM": (2000, 500, fh.SVM(kernel="linear", C=1), svm.LinearSVC()),
    "Radial SVM, tuned": (5000, 300, fh.SVM(), None),
    "PLS, 10 components": (5000, 2000, fh.PLS(n_components=10), cross_decomposition.PLSRegression(10)),
    "PCA, all components": (200_000, 100, fh.PCA(), decomposition.PCA()),
    "PCA, 10 components": (20_000, 3000, fh.PCA(n_components=10), decomposition.PCA(10)),
}


def seconds(model, x, y):
    clone(model).fit(x[:200, :20], y[:200])
    start = time.perf_counter()
    model.fit(x, y)
    return time.perf_counter() - start


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name, (n, p, ours, peer) in JOBS.items():
        rng = np.random.default_rng(0)
        x = rng.normal(size=(n, p))
        y = x[:, :10].sum(axis=1) + 2 * rng.normal(size=n)
        y = y > 0 if is_classifier(ours) else y
        beside = "" if peer is None else f"   scikit-learn {seconds(peer, x, y):6.2f} s"
        print(f"{name:20} {n:7,} × {p:<6,} fhat {seconds(ours, x, y):6.2f} s{beside}", flush=True)

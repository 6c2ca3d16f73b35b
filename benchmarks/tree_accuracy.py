"""Compare the default forest and default boosting with scikit-learn's and LightGBM's defaults, on the same folds.

    python benchmarks/tree_accuracy.py [--peers PYTHON]

PYTHON is an interpreter that has scikit-learn, LightGBM and pandas (default: this one). The loss is squared error,
or the Brier score. On each table fhat is set against the best of the peers; the script exits 1 if the geometric
mean of those ratios is above 1.02. LightGBM has no default forest.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from book import BOOK
from sklearn import datasets, ensemble
from sklearn.model_selection import KFold, StratifiedKFold

DATA = Path(__file__).parents[1] / "src" / "fhat" / "tables" / "data"
LIMIT = 1.02


def tables():
    """Yield each table's name, predictors and response. Text is categorical, and classes are text."""
    for name, (response, left_out) in BOOK.items():
        table = pd.read_csv(DATA / f"{name}.csv").dropna().drop(columns=left_out)
        x = table.drop(columns=response)
        yield name, x.astype(dict.fromkeys(x.select_dtypes(exclude="number"), "category")), table[response]
    for name in ("diabetes", "breast_cancer", "digits", "iris", "wine"):
        x, y = getattr(datasets, f"load_{name}")(return_X_y=True, as_frame=True)
        yield name, x, y if name == "diabetes" else y.astype(str)


def is_class(y):
    return not pd.api.types.is_numeric_dtype(y)


def cross_validated_loss(model, x, y):
    total = 0.0
    for train, test in (StratifiedKFold if is_class(y) else KFold)(5, shuffle=True, random_state=0).split(x, y):
        model.fit(x.iloc[train], y.iloc[train])
        truth = y.iloc[test].to_numpy()
        if is_class(y):
            total += np.sum((model.predict_proba(x.iloc[test]) - (truth[:, None] == model.classes_)) ** 2)
        else:
            total += np.sum((model.predict(x.iloc[test]) - truth) ** 2)
    return float(total / len(y))


def peer_losses(x, y):
    import lightgbm

    kind = "Classifier" if is_class(y) else "Regressor"
    x = x.set_axis([f"x{j}" for j in range(x.shape[1])], axis=1)

    def scikit_learn(name, predictors):
        return cross_validated_loss(getattr(ensemble, name + kind)(random_state=0), predictors, y)

    return {
        "Forest": {"scikit-learn": scikit_learn("RandomForest", pd.get_dummies(x))},
        "Boosting": {
            "scikit-learn": scikit_learn("GradientBoosting", pd.get_dummies(x)),
            "scikit-learn, histograms": scikit_learn("HistGradientBoosting", x),
            "LightGBM": cross_validated_loss(getattr(lightgbm, "LGBM" + kind)(verbose=-1, n_jobs=1), x, y),
        },
    }


def compare(peers):
    """Print each method's losses, and return the geometric means of fhat's loss over the best peer's."""
    import fhat as fh

    means = []
    for method in ("Forest", "Boosting"):
        rows = {}
        for name, x, y in tables():
            model = getattr(fh, method + ("Classifier" if is_class(y) else "Regressor"))(unseen="average")
            loss, theirs = cross_validated_loss(model, x, y), peers[name][method]
            rows[name] = {"fhat": loss, **theirs, "ratio": loss / min(theirs.values())}
        table = pd.DataFrame(rows).T
        means.append(np.exp(np.log(table["ratio"]).mean()))
        print(f"{method}\n{table.to_string(float_format='{:.4g}'.format)}\nGeometric mean: {means[-1]:.3f}\n")
    return means


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--peers", default=sys.executable, metavar="PYTHON")
    parser.add_argument("--as-peer", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.as_peer:
        print(json.dumps({name: peer_losses(x, y) for name, x, y in tables()}))
    else:
        run = subprocess.run([arguments.peers, __file__, "--as-peer"], check=True, stdout=subprocess.PIPE)
        sys.exit(int(max(compare(json.loads(run.stdout))) > LIMIT))

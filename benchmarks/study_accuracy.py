"""On held-out thirds of the book's tables, how does `rule="min"` do against scikit-learn's best in hindsight?

Usage: python benchmarks/study_accuracy.py [SEED]
"""

import sys
import warnings

import numpy as np
import pandas as pd
from book import BOOK
from sklearn import ensemble, linear_model
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fhat as fh


def peers(classes):
    def tuned(model, **grid):
        return GridSearchCV(model, grid, cv=3, scoring="neg_brier_score" if classes else "neg_mean_squared_error")

    linear = (
        tuned(linear_model.LogisticRegression(max_iter=1000), C=np.geomspace(1e-3, 1e3, 10))
        if classes
        else linear_model.ElasticNetCV(l1_ratio=[0.1, 0.5, 1], max_iter=5000)
    )
    forest = ensemble.RandomForestClassifier if classes else ensemble.RandomForestRegressor
    boosting = ensemble.HistGradientBoostingClassifier if classes else ensemble.HistGradientBoostingRegressor
    return {
        "linear": make_pipeline(StandardScaler(), linear),
        "forest": tuned(forest(random_state=0, n_jobs=-1), max_features=[0.33, 1.0], min_samples_leaf=[1, 5]),
        "boosting": tuned(boosting(random_state=0), learning_rate=[0.03, 0.1], max_leaf_nodes=[4, 31]),
    }


def compare(name, seed):
    target, drop = BOOK[name]
    table = fh.datasets.load(name).drop(columns=drop).dropna().sample(frac=1, random_state=seed)
    classes, train = table[target].dtype.kind not in "if", np.arange(len(table)) % 3 > 0
    y = (table[target] == table[target].max() if classes else table[target]).to_numpy(float)
    x = pd.get_dummies(table.drop(columns=target), dtype=float)

    def root_error(model, rows):
        return np.sqrt(
            np.mean(((model.predict_proba(rows)[:, 1] if classes else model.predict(rows)) - y[~train]) ** 2)
        )

    study = fh.study(table[train], target, rule="min")
    row = {"fhat": root_error(study.model.set_params(unseen="average"), table[~train])}
    others = {peer: root_error(model.fit(x[train], y[train]), x[~train]) for peer, model in peers(classes).items()}
    return row | others | {"ratio": row["fhat"] / min(others.values()), "recommended": study.recommended}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    results = pd.DataFrame([compare(name, int(sys.argv[1]) if sys.argv[1:] else 0) for name in BOOK], index=BOOK)
    print(results.round(4).to_string())
    print(f"Geometric mean of the ratio to the best peer: {np.exp(np.log(results['ratio']).mean()):.4f}")

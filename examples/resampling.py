"""Validation sets, cross-validation and the bootstrap, and the trap of selecting predictors first."""

import numpy as np

import fhat as fh

auto = fh.datasets.load("Auto")
quadratic = fh.OLS("mpg ~ poly(horsepower, 2)")

print("One validation set depends on the draw; folds hardly do.")
for name, cv in {"half held out": 0.5, "10 folds": 10, "leave one out": "loo"}.items():
    errors = [fh.cross_validate(quadratic, auto, cv=cv, random_state=seed).error for seed in range(5)]
    print(f"  {name:14}", np.round(errors, 1))

curve = fh.tune(fh.OLS("mpg ~ poly(horsepower, {degree})"), degree=range(1, 11), rule="1se").fit(auto)
print(f"\nThe one-standard-error rule chooses {curve.choice_}.")
curve.plot().savefig("resampling-degree.png")

# The labels are coin flips, so no method can do better than an error of one half.
rng = np.random.default_rng(0)
x, y = rng.normal(size=(100, 2000)), rng.permutation(100) % 2
folds = np.arange(100) % 5


def strongest(x, y):
    return np.argsort(-np.abs((y - y.mean()) @ x / x.std(axis=0)))[:20]


wrong = fh.cross_validate(fh.LDA(), x[:, strongest(x, y)], y, cv=folds).error
mistakes = []
for k in range(5):
    train, test = folds != k, folds == k
    kept = strongest(x[train], y[train])
    mistakes.extend(fh.LDA().fit(x[train][:, kept], y[train]).predict(x[test][:, kept]) != y[test])
print("\nError rate on pure noise, with 20 of 2,000 predictors")
print(f"  selected before cross-validating  {wrong:.2f}  (the held-out rows helped to choose them)")
print(f"  selected inside each fold         {np.mean(mistakes):.2f}")


def alpha(returns):
    """The share of asset X that gives the least variance."""
    (xx, xy), (_, yy) = returns[["X", "Y"]].cov().to_numpy()
    return (yy - xy) / (xx + yy - 2 * xy)


share = fh.bootstrap(alpha, fh.datasets.load("Portfolio"))
print(f"\n{share}")
share.plot().savefig("resampling-alpha.png")

line = fh.OLS("mpg ~ horsepower")
print("\nThe formula for standard errors assumes that the line is right; the bootstrap does not.")
errors = line.fit(auto).coef_table()[["std_error"]]
print(errors.assign(bootstrap=fh.bootstrap(line, auto).table()["std_error"]).round(4))

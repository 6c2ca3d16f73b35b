"""Ridge and the lasso on baseball salaries, and where each wins."""

import numpy as np

import fhat as fh

hitters = fh.datasets.load("Hitters").dropna()

for cls in (fh.OLS, fh.Ridge, fh.Lasso):
    print(f"{cls.__name__:6}", fh.cross_validate(cls("Salary ~ ."), hitters))

fh.Ridge("Salary ~ .").fit(hitters).plot("path").savefig("shrinkage-ridge.png")
lasso = fh.Lasso("Salary ~ .", rule="1se").fit(hitters)
print(f"\n{lasso.summary()}\n")
for kind in lasso.plot_kinds:
    lasso.plot(kind).savefig(f"shrinkage-lasso-{kind}.png")

# The same signal, in 2 of 45 predictors or spread over all of them. The noise has a variance of 1.
rng = np.random.default_rng(0)
x = rng.normal(size=(2050, 45))
for used in (2, 45):
    y = 2 * x[:, :used].sum(axis=1) / used**0.5 + rng.normal(size=len(x))
    for cls in (fh.OLS, fh.Ridge, fh.Lasso):
        error = np.mean((cls().fit(x[:50], y[:50]).predict(x[50:]) - y[50:]) ** 2)
        print(f"{used:2} real predictors, 50 rows: {cls.__name__:6} has a test error of {error:.2f}")

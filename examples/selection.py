"""Subset selection, PCR and PLS on baseball salaries, and why R² means nothing when p is near n."""

import numpy as np

import fhat as fh

hitters = fh.datasets.load("Hitters").dropna()
best = fh.BestSubset("Salary ~ .").fit(hitters)
print(best.summary(), "\n")
best.plot("criteria").savefig("selection-criteria.png")
best.plot("terms").savefig("selection-terms.png")

print("Cross-validated error, with each choice made again inside every fold")
for model in (fh.OLS, fh.BestSubset, fh.Stepwise, fh.PCR, fh.PLS):
    print(f"  {model.__name__:<11}{fh.cross_validate(model('Salary ~ .'), hitters).error:>9,.0f}")
fh.PCR("Salary ~ .").fit(hitters).plot("cv").savefig("selection-pcr.png")

print("\nPure noise, 40 rows: R² climbs towards 1 while predictions get worse")
rng = np.random.default_rng(0)
x, y = rng.normal(size=(40, 34)), rng.normal(size=40)
for p in (1, 10, 20, 30, 34):
    r2, error = fh.OLS().fit(x[:, :p], y).fit_stats()["r2"], fh.cross_validate(fh.OLS(), x[:, :p], y).error
    print(f"  {p:>2} columns: R² {r2:.2f}, cross-validated error {error:.1f}")

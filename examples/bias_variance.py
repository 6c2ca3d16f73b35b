"""The trade-off between bias and variance, for a straight truth and for a wavy one."""

import numpy as np

import fhat as fh

polynomials = {degree: fh.OLS(f"y ~ poly(x, {degree})") for degree in (1, 2, 3, 5, 7, 10)}
truths = {"straight": lambda x: 3 * x, "wavy": lambda x: 2 * np.sin(8 * x)}

for name, truth in truths.items():
    parts = fh.bias_variance(polynomials, truth, n=40, n_simulations=60, label="degree")
    print(f"A {name} truth is best fitted by degree {parts.table()['error'].idxmin()}.\n\n{parts}\n")
    parts.plot().savefig(f"bias-variance-{name}.png")

"""From the maximal margin to the radial kernel, and kernel logistic regression beside it."""

import numpy as np

import fhat as fh

# Classes that a line can part have one widest margin, which a few rows hold in place.
apart = fh.scenario(1).sample(60).query("abs(x1 + x2 - 1) > 0.5").assign(y=lambda d: (d.x1 + d.x2 > 1) * 1)
hard = fh.SVM("y ~ x1 + x2", kernel="linear", C=np.inf).fit(apart)
print(hard.summary())
hard.plot("boundary").savefig("maximal-margin.png")

# Where they overlap, C prices each violation: the smaller it is, the wider the margin.
overlapping = fh.scenario(1).sample(100)
print()
for cost in (0.01, 0.1, 10):
    soft = fh.SVM("y ~ x1 + x2", kernel="linear", C=cost).fit(overlapping)
    print(f"C = {cost:<5} margin {soft.margin_:.2f}, {len(soft.support_)} support vectors")

# A curved boundary needs a kernel. C and gamma are chosen by cross-validation.
waves = fh.scenario(5)
train, test = waves.sample(300), waves.sample(5000, random_state=1)
models = {
    "linear SVM": fh.SVM("y ~ .", kernel="linear"),
    "cubic SVM": fh.SVM("y ~ .", kernel="poly"),
    "radial SVM": fh.SVM("y ~ ."),
    "kernel logistic": fh.KernelLogistic("y ~ .", cv=5),
}
print(f"\nTest error, where the least possible is {waves.bayes_error:.3f}:")
for name, model in models.items():
    print(f"{name:16} {1 - model.fit(train).score(test):.3f}")
models["radial SVM"].plot("boundary").savefig("radial.png")
models["radial SVM"].plot("cv").savefig("tuning.png")

"""Trees, bagging, forests and boosting on the book's tables. Figures are saved in the current folder."""

import fhat as fh

# A regression tree on two predictors, pruned by cross-validation.
hitters = fh.datasets.load("Hitters").dropna()
tree = fh.TreeRegressor("log(Salary) ~ Years + Hits", rule="1se").fit(hitters)
print(tree.summary(), end="\n\n")
for kind in ("tree", "partition", "cv"):
    tree.plot(kind).savefig(f"hitters-{kind}.png")

# A classification tree, with a factor split by its levels.
carseats = fh.datasets.load("Carseats")
carseats["High"] = (carseats.pop("Sales") > 8).map({True: "Yes", False: "No"})
print(fh.TreeClassifier("High ~ .", alpha=5).fit(carseats).rules(), end="\n\n")

# AdaBoost goes on lowering its training error long after its test error has settled.
train, test = carseats[::2], carseats[1::2]
ada = fh.AdaBoost("High ~ .", n_trees=200).fit(train)
errors = ada.staged_error(test).to_frame("test").assign(training=ada.train_error_)
print(errors.loc[[1, 10, 50, 200]], end="\n\n")

# One tree against many, on rows that none of them has seen.
boston = fh.datasets.load("Boston")
train, test = boston[::2], boston[1::2]
models = {
    "pruned tree": fh.TreeRegressor("medv ~ ."),
    "bagging": fh.ForestRegressor("medv ~ .", max_features="all", n_trees=200),
    "random forest": fh.ForestRegressor("medv ~ .", n_trees=200),
    "boosted stumps": fh.BoostingRegressor("medv ~ .", max_leaves=2),
    "boosting": fh.BoostingRegressor("medv ~ ."),
}
for name, model in models.items():
    error = ((test["medv"] - model.fit(train).predict(test)) ** 2).mean()
    print(f"{name:15} test mean squared error {error:5.1f}")

# What the ensembles have learned.
print(models["random forest"].summary(), end="\n\n")
models["random forest"].plot("oob").savefig("boston-oob.png")
importance = fh.permutation_importance(models["boosting"], test)
print(importance)
importance.plot().savefig("boston-importance.png")
fh.partial_dependence(models["boosting"], train, ["lstat", "rm"], joint=True).plot().savefig("boston-dependence.png")

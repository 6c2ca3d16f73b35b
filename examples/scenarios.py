"""Six classifiers on six simulated problems: the best method is the one whose assumptions are nearest the truth.

Usage: python scenarios.py, with REPEATS raised for steadier boxes.
"""

import warnings

import pandas as pd
from matplotlib.figure import Figure

import fhat as fh

REPEATS = 20
MODELS = {
    "Logistic": fh.Logistic("y ~ ."),
    "LDA": fh.LDA("y ~ ."),
    "QDA": fh.QDA("y ~ ."),
    "Naive Bayes": fh.NaiveBayes("y ~ ."),
    "1-NN": fh.KNNClassifier("y ~ .", k=1),
    "Tuned KNN": fh.KNNClassifier("y ~ .", cv=5),
}

warnings.simplefilter("ignore", fh.FhatWarning)  # A dozen rows are often separable, and Logistic says so.
figure = Figure(figsize=(11, 6.5), layout="constrained")
means = {}
for number, axes in enumerate(figure.subplots(2, 3).flat, start=1):
    scenario = fh.scenario(number)
    test = scenario.sample(1000, random_state=0)
    truth = scenario.probability(test)

    # The true probabilities give each prediction's exact chance of being wrong, which is steadier than counting.
    errors = pd.DataFrame(
        {name: abs(model.fit(train).predict(test) - truth).mean() for name, model in MODELS.items()}
        for train in (scenario.sample(random_state=seed) for seed in range(1, REPEATS + 1))
    )
    means[number] = {**errors.mean(), "Bayes error": scenario.bayes_error}

    axes.boxplot(errors, tick_labels=[name.replace(" ", "\n") for name in MODELS], medianprops={"color": "#D55E00"})
    axes.axhline(scenario.bayes_error, color="#0072B2", linestyle="--", linewidth=1)
    axes.set_title(f"{number}. {scenario.description}", fontsize=9, loc="left")
    axes.tick_params(labelsize=8)

figure.supylabel("test error rate (dashed: the Bayes error)", fontsize=10)
figure.savefig("scenarios.png", dpi=90)
print(pd.DataFrame(means).T.rename_axis("scenario").round(3).to_string())

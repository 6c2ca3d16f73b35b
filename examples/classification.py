"""Who will default? Discriminant analysis, naive Bayes and neighbours, judged on rows that they did not see."""

import fhat as fh

default = fh.datasets.load("Default")
formula, truth = "default ~ balance + student", default["default"]

lda = fh.LDA(formula).fit(default)
print(lda.summary(), fh.confusion(truth, lda.predict(default)), sep="\n\n")

# LDA misses three defaulters in four. A lower threshold finds most of them, for more false alarms.
cautious = fh.LDA(formula, threshold=0.2).fit(default)
print("\nWith a threshold of 0.2:", fh.confusion(truth, cautious.predict(default)), sep="\n")

models = {
    "LDA": fh.LDA(formula),
    "QDA": fh.QDA(formula),
    "Naive Bayes": fh.NaiveBayes(formula),
    "15-NN": fh.KNNClassifier(formula, k=15),
}
held_out = {name: fh.cross_validate(model, default).probabilities for name, model in models.items()}
curves = fh.roc(truth, held_out)
print("\nOn held-out rows:", curves, sep="\n")

curves.plot().savefig("roc.png")
curves["LDA"].plot("threshold").savefig("threshold.png")
fh.calibration(truth, held_out["LDA"]).plot().savefig("calibration.png")
fh.QDA("default ~ balance + income").fit(default).plot("boundary").savefig("boundary.png")

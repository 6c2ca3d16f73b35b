"""Principal components, matrix completion and clustering of arrests in the fifty US states."""

import numpy as np
import pandas as pd

import fhat as fh

arrests = fh.datasets.load("USArrests")
pca = fh.PCA().fit(arrests)
print(pca.summary(), "\n")
pca.plot("biplot").savefig("unsupervised-biplot.png")
pca.plot("scree").savefig("unsupervised-scree.png")

hidden = np.random.default_rng(0).random(arrests.shape) < 0.1
filled = fh.PCA(n_components=1, missing="impute").fit(arrests.mask(hidden)).complete()
truth, guess = (((table - arrests.mean()) / arrests.std()).to_numpy()[hidden] for table in (arrests, filled))
print(f"{hidden.sum()} hidden values, filled from one component: r = {np.corrcoef(truth, guess)[0, 1]:.2f}\n")

means = fh.KMeans().fit(arrests)
print(means.summary(), "\n")
means.plot("k").savefig("unsupervised-k.png")

tree = fh.Hierarchical(linkage="complete", k=means.k_).fit(arrests)
print(pd.crosstab(means.labels_, tree.labels_, rownames=["k-means"], colnames=["complete linkage"]))
tree.plot().savefig("unsupervised-dendrogram.png")

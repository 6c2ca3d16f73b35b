"""Principal components from condensed rows, and k-means with a pass an iteration."""

import zlib
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fhat.cluster.blueprints import encoding_of
from fhat.cluster.condensing import as_design, condense
from fhat.cluster.models.linear import adopt, require_long
from fhat.cluster.partitions import Partitions
from fhat.core.arrays import Floats
from fhat.core.errors import DataError, warn
from fhat.design.blueprint import Blueprint
from fhat.design.design import Design
from fhat.design.sample import Sample
from fhat.models.unsupervised import PCA, KMeans
from fhat.numerics import kmeans
from fhat.numerics.cluster_quality import silhouettes

START_ROWS = 2 * kmeans.MIN_SUMMARY_ROWS


def _stand_in(model: PCA | KMeans, rows: Partitions) -> Design:
    """Return a few unweighted rows with the real ones' means and covariances, on the model's scale."""
    blueprint, (root,) = condense(rows, encoding_of(model))
    few = 2 * len(root.mean)
    # Both covariances have a divisor of one less than their rows.
    design = as_design([replace(root, weight=(root.n - 1) * few / (few - 1))], blueprint, rows.resampled)
    if model.standardize:
        blueprint = blueprint._with_scales(design.x)
    return replace(design, blueprint=blueprint, x=blueprint._standardized(design.x))


def fit_pca(model: PCA, rows: Partitions) -> None:
    design = _stand_in(model, rows)
    require_long(len(rows), design.blueprint)
    model.solver = "exact"
    model._adopt(design)
    model._fit(design)


def fit_kmeans(model: KMeans, rows: Partitions) -> None:
    """Let the starts compete on some of the rows, as a large table's do in memory; the winner converges on all."""
    whole = _stand_in(model, rows)
    blueprint = whole.blueprint
    x = np.vstack(rows.drawn(START_ROWS, 0).summarise(lambda sample: [Design.replay(sample, blueprint).x]))
    adopt(model, rows, blueprint)
    model.completion_, model.n_filled_, model.tuning_ = None, 0, None
    model.constant_ = tuple(
        name for name, span in zip(blueprint.names, np.ptp(whole.x, axis=0), strict=True) if not span
    )
    (k,) = model._candidates(x)
    stream = np.random.default_rng([int(np.random.default_rng(model.random_state).integers(2**63)), k])
    centres, before = kmeans.kmeans(x, k, model.n_starts, stream).centres, None
    for _ in range(kmeans.MAX_PASSES):
        sizes, shifts, squares, signature = rows.summarise(partial(_assign, blueprint, centres))
        if not sizes.all():
            raise DataError(f"A cluster lost all its rows: use another random_state, or fewer than k={k}.")
        centres, squares = centres + shifts / sizes[:, None], squares - np.square(shifts).sum(axis=1) / sizes
        if signature == before:
            break
        before = signature
    order = np.argsort(-sizes, kind="stable")
    model.means_, model.within_, model.spread_ = centres[order], squares[order], whole.x.std(axis=0, ddof=1)
    vars(model)["sizes_"] = sizes[order]
    model.silhouettes_ = silhouettes(x, kmeans.nearest(x, model.means_)[0], stream)
    for finding in model.check():
        warn(finding.message)


def _assign(blueprint: Blueprint, centres: Floats, sample: Sample) -> tuple[Any, ...]:
    """Return each cluster's rows, and their sums and squares about its centre; and a checksum of the labels."""
    x = Design.replay(sample, blueprint).x
    labels, k = kmeans.nearest(x, centres)[0], len(centres)
    gaps = x - centres[labels]
    shifts = np.column_stack([np.bincount(labels, column, k) for column in gaps.T])
    squares = np.bincount(labels, np.einsum("ij,ij->i", gaps, gaps), k)
    return np.bincount(labels, minlength=k), shifts, squares, [zlib.crc32(labels.tobytes())]

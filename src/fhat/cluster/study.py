"""A study of a table beyond memory. It runs on a sample, and the candidates that stream also learn from the rest."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd

from fhat.cluster.clients import check_workers
from fhat.cluster.gathering import Y, census
from fhat.cluster.models import fitted_to, obstacle
from fhat.cluster.partitions import Partitions, draw, run_pass
from fhat.core import progress
from fhat.core.arrays import Array, Ints
from fhat.core.errors import DataError, listing
from fhat.core.estimator import check_number
from fhat.design.imputation import Imputation
from fhat.design.sample import Sample
from fhat.models.supervised import Supervised
from fhat.resample.folds import Seed
from fhat.studies.candidates import Candidate
from fhat.studies.problem import Problem, as_frame
from fhat.tables import parts
from fhat.tables.kinds import as_numbers
from fhat.tables.names import label_of
from fhat.tables.read import blank_gaps
from fhat.tables.schema import Schema, as_levels

SAMPLE_ROWS = 100_000
SAMPLE_CELLS = 2**24


def read_parquet(files: Sequence[Path], gaps: Sequence[str] = ()) -> Any:
    """Return Parquet files as a Dask DataFrame whose cells are those that `read_table` gives."""
    pieces = parts.pieces(files)
    meta = _read(replace(pieces[0], row_groups=()), gaps)
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_map(partial(_read, gaps=gaps), pieces, meta=meta, enforce_metadata=False)


def _read(piece: parts.Piece, gaps: Sequence[str]) -> pd.DataFrame:
    return blank_gaps(parts.read_piece(piece), gaps)


class WholeTable:
    """A Dask DataFrame, and a random `sample` of its rows, indexed by their numbers from 1."""

    def __init__(self, frame: Any, size: int | None, seed: Seed) -> None:
        if not isinstance(frame, dd.DataFrame):
            raise DataError(f"Of Dask's collections, the table must be a DataFrame, not a {type(frame).__name__}.")
        size = min(SAMPLE_ROWS, SAMPLE_CELLS // max(len(frame.columns), 1)) if size is None else size
        check_number("sample", size, 100, whole=True)
        if seed is not None:
            check_number("random_state", seed, 0, whole=True)
        check_workers()
        self.frames = frame.to_delayed()
        with progress.stage("Drawing a sample"):
            lengths = np.array(run_pass(self.frames, [[lambda part: [len(part)]]] * len(self.frames)))
            self.n_rows, self.firsts = int(lengths.sum()), 1 + np.cumsum(lengths) - lengths
            if not self.n_rows:
                raise DataError("The table has no rows.")
            shares = zip(self.firsts, draw(lengths, size, seed), strict=True)
            drawn = run_pass(self.frames, [[partial(_take, first, positions)] for first, positions in shares])
        self.sample = parts.concatenate(drawn)
        self._known: dict[Any, Partitions] = {}
        self._lock = threading.Lock()

    def enlist(self, problem: Problem, candidates: Sequence[Candidate]) -> list[Candidate]:
        """Let the candidates that stream learn from the whole table."""
        if problem.question.group is not None or problem.question.time is not None:
            return list(candidates)  # Rows outside the sample could be of a held-out group, or from its future.
        return [
            each if obstacle(each.model) else replace(each, stream=partial(self._fit, problem, each.model))
            for each in candidates
        ]

    def _fit(self, problem: Problem, model: Supervised, training: Sample) -> Supervised:
        """Fit to every row but those of the sample that `training` lacks."""
        held_out = np.delete(problem.x.index.to_numpy(), training.rows.id)
        with self._lock:
            if (key := (training.formula, model.missing, held_out.tobytes())) not in self._known:
                prepare = partial(_prepare, problem.schema, problem.question.target, problem.sample.classes)
                shares = np.split(held_out, held_out.searchsorted(self.firsts[1:]))
                recipes: Any = [(partial(prepare, first, own),) for first, own in zip(self.firsts, shares, strict=True)]
                rows = census(model, training.formula, self.frames, recipes)
                fills = Imputation.learn(training.table, training.formula.columns)
                self._known[key] = replace(rows, imputation=fills, dropped=0)
        return fitted_to(model, self._known[key])


def _numbered(part: pd.DataFrame, first: int) -> pd.DataFrame:
    return as_frame(part).set_axis(pd.RangeIndex(first, first + len(part)))


def _take(first: int, positions: Ints, part: pd.DataFrame) -> list[pd.DataFrame]:
    return [_numbered(part, first).take(positions)] if len(positions) else []


def _prepare(
    schema: Schema, target: str, classes: Array | None, first: int, held_out: Ints, part: pd.DataFrame
) -> pd.DataFrame:
    """Read a partition as the study read its sample, less the rows that are held out or have no target."""
    part = _numbered(part, first).drop(index=held_out)
    if classes is None:
        y = as_numbers(part[target]).to_numpy()
        return schema.apply(part[~np.isnan(y)]).assign(**{Y: y[~np.isnan(y)]})
    found = as_levels(part[target], tuple(map(label_of, classes)))
    if len(others := found.categories[len(classes) :]):
        raise DataError(f"The sample has no row of the class {listing(others)}: ask for a larger one.")
    return schema.apply(part[found.codes >= 0]).assign(**{Y: classes[found.codes[found.codes >= 0]]})

"""A sample with its design matrix: what a model's solver is given."""

from dataclasses import dataclass

import numpy as np

from fhat.core.arrays import Array, Bools, Floats
from fhat.core.matrices import is_sparse
from fhat.design.blueprint import Blueprint, Encoding
from fhat.design.rows import Rows
from fhat.design.sample import Sample


@dataclass(frozen=True)
class Design:
    """`x` has no intercept column, and may be the user's own array: never write to it.

    It is dense and C-ordered, unless the encoding allows it to be `sparse`.
    """

    sample: Sample
    blueprint: Blueprint
    x: Floats
    offset: Floats | None

    @classmethod
    def learn(cls, sample: Sample, encoding: Encoding) -> "Design":
        """Learn a blueprint from `sample`, and encode it. Classes that it lacks are dropped."""
        return cls(sample.compact(), *Blueprint.learn(sample.formula, sample.table, encoding))

    @classmethod
    def replay(cls, sample: Sample, blueprint: Blueprint, *, average: bool = True) -> "Design":
        """Encode other rows with a blueprint that is already learned."""
        return cls(sample, blueprint, *blueprint.apply(sample.table, average=average))

    def split(self, train: Array, test: Array) -> tuple["Design", "Design"]:
        """Return the designs of a fold, with the blueprint learned again from its training rows alone."""
        learned = Design.learn(self.sample.take(train), self.blueprint.encoding)
        return learned, Design.replay(self.sample.take(test), learned.blueprint)

    def take(self, positions: Array) -> "Design":
        """Return some rows under the same blueprint. For a fold, use `split`."""
        offset = None if self.offset is None else self.offset[positions]
        return Design(self.sample.take(positions), self.blueprint, self.x[positions], offset)

    def __len__(self) -> int:
        return int(self.x.shape[0])

    def finite_rows(self) -> Bools:
        """Return which rows of `x` have only finite values."""
        if is_sparse(self.x):
            return np.asarray(np.isfinite(self.x @ np.zeros(self.x.shape[1])))
        return np.asarray(np.isfinite(self.x).all(axis=1))

    @property
    def y(self) -> Array:
        return self.sample.y

    @property
    def rows(self) -> Rows:
        return self.sample.rows

    @property
    def weights(self) -> Floats | None:
        return self.sample.rows.weights

    @property
    def intercept(self) -> bool:
        return self.blueprint.formula.intercept

    @property
    def net_y(self) -> Floats:
        """The response less the offset, which is what least squares fits."""
        return self.y if self.offset is None else self.y - self.offset

    def categories(self) -> list[Array]:
        """Return the rows' codes for each factor and for the classes: a fold must hold them all to share work."""
        codes = self.blueprint.level_codes(self.sample.table)
        return codes if self.sample.classes is None else [*codes, np.asarray(self.y)]

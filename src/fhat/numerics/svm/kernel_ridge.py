"""Kernel ridge regression, at every penalty from one eigendecomposition.

The features Z are centred and uncorrelated, with variances d. So with each row's share w of the weight,

    βⱼ = Σᵢ wᵢ zᵢⱼ yᵢ / (dⱼ + λ),   and row i has the leverage   hᵢ = wᵢ (1 + Σⱼ zᵢⱼ² / (dⱼ + λ)).

Leaving a row out divides its residual by 1 − hᵢ. Leaving a group out multiplies its residuals by (I − H)⁻¹, where H is
the group's block of the hat matrix.
"""

from dataclasses import dataclass

import numpy as np

from fhat.core.arrays import Floats, Ints, blocks
from fhat.numerics.svm.features import Features


@dataclass(frozen=True)
class RidgePath:
    """Minimises the weighted mean of squared errors + lam·‖f‖², for each of `lams`."""

    features: Features
    y: Floats
    shares: Floats
    lams: Floats

    def expansion(self) -> tuple[Floats, Floats]:
        """Return the intercepts, and the coefficients of the kernel with the landmarks (landmark × lam)."""
        coef = self._coef()
        return self.shares @ self.y - self.features.centre @ coef, self.features.basis @ coef

    def leave_one_out(self, groups: Ints) -> Floats:
        """Return each row's prediction by the fit to the other groups, on the same features (lam × row)."""
        values, inverses = self.features.values, 1 / np.add.outer(self.features.variances, self.lams)
        residuals = ((self.y - self.shares @ self.y)[:, None] - values @ self._coef()).T
        order = np.argsort(groups, kind="stable")
        sizes = np.bincount(groups)[groups[order]]
        for size in np.unique(sizes).tolist():
            members = order[sizes == size].reshape(-1, size)
            for part in blocks(len(members), 1 + 256 // size):
                rows = members[part]
                own = values[rows]
                products = np.array([(own * own[:, [i]]).reshape(rows.size, -1) @ inverses for i in range(size)])
                hat = (1 + products.T.reshape(-1, len(rows), size, size)) * self.shares[rows][:, None]
                room = (1 + np.finfo(float).eps) * np.eye(size) - hat
                residuals[:, rows] = np.linalg.solve(room, residuals[:, rows, None])[..., 0]
        return np.asarray(self.y - residuals)

    def _coef(self) -> Floats:
        covariances = (self.shares * (self.y - self.shares @ self.y)) @ self.features.values
        return np.asarray(covariances[:, None] / np.add.outer(self.features.variances, self.lams))

"""Response distributions of generalised linear models, each with its link (Nelder and Wedderburn 1972)."""

import numpy as np
from scipy.special import expit, logit, xlogy

from fhat.core.arrays import Floats
from fhat.core.records import record

EPSILON = float(np.finfo(float).eps)


@record
class Binomial:
    """A response of zeros and ones, with the logit link."""

    def start(self, y: Floats) -> Floats:
        """Return a linear predictor from which IRLS can begin."""
        eta: Floats = logit((y + 0.5) / 2)
        return eta

    def mean(self, eta: Floats) -> Floats:
        mu: Floats = expit(eta)
        return mu

    def deviance(self, y: Floats, eta: Floats) -> Floats:
        """Return each row's deviance."""
        return 2 * np.logaddexp(0, (1 - 2 * y) * eta)

    def linearise(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        """Return the working residuals and weights."""
        mu = self.mean(eta)
        variance = np.maximum(mu * (1 - mu), EPSILON)
        return (y - mu) / variance, variance


def poisson_deviance(y: Floats, mu: Floats) -> Floats:
    """Return each row's Poisson deviance."""
    deviance: Floats = 2 * (xlogy(y, y) - xlogy(y, mu) - y + mu)
    return deviance

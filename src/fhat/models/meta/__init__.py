"""What is made of other models: tuning any option, the bootstrap, and simulation."""

from fhat.models.meta.bootstrapping import bootstrap
from fhat.models.meta.simulation import bias_variance
from fhat.models.meta.tuner import Tuner, tune

__all__ = ["Tuner", "bias_variance", "bootstrap", "tune"]

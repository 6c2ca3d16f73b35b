"""What is made of other models: tuning any option, a logged response, averages, the bootstrap, and simulation."""

from fhat.models.meta.average import Average
from fhat.models.meta.bootstrapping import bootstrap
from fhat.models.meta.logged import Logged
from fhat.models.meta.simulation import bias_variance
from fhat.models.meta.tuner import Tuner, tune

__all__ = ["Average", "Logged", "Tuner", "bias_variance", "bootstrap", "tune"]

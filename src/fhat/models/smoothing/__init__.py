"""Splines, local regression and additive models."""

from fhat.models.smoothing.gam import GAM
from fhat.models.smoothing.loess import Loess
from fhat.models.smoothing.spline import SmoothingSpline

__all__ = ["GAM", "Loess", "SmoothingSpline"]

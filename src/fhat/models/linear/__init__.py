"""Least squares and generalised linear models, with their inference."""

from fhat.models.linear.glm import GLM
from fhat.models.linear.logistic import Logistic
from fhat.models.linear.nested import anova
from fhat.models.linear.ols import OLS

__all__ = ["GLM", "OLS", "Logistic", "anova"]

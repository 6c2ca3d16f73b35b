"""Penalised regression: ridge, the lasso and the elastic net."""

from fhat.models.shrinkage.elastic_net import ElasticNet, Lasso, Ridge

__all__ = ["ElasticNet", "Lasso", "Ridge"]

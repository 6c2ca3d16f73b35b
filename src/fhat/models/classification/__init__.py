"""Discriminant analysis, naive Bayes and nearest neighbours."""

from fhat.models.classification.discriminant import LDA, QDA
from fhat.models.classification.indicator import IndicatorRegression
from fhat.models.classification.naive_bayes import NaiveBayes
from fhat.models.classification.neighbours import KNNClassifier, KNNRegressor
from fhat.models.classification.scenarios import scenario

__all__ = ["LDA", "QDA", "IndicatorRegression", "KNNClassifier", "KNNRegressor", "NaiveBayes", "scenario"]

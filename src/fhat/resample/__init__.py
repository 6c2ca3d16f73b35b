"""Folds, losses, cross-validation and tuning. This layer knows protocols, and no model."""

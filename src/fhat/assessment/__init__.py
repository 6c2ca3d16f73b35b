"""Judging and explaining the predictions of any model."""

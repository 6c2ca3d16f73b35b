"""The study: every family tuned and compared on the same folds, with a report and a model to keep."""

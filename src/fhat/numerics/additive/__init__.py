"""Additive models, a file a stage: sparse columns, penalised coordinates, REML, backfitting, and the tests."""

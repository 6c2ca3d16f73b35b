"""From a formula and a table to a design matrix, by way of a blueprint that replays for new rows."""

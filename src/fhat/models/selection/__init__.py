"""Subset selection, and regression on components."""

__all__: list[str] = []

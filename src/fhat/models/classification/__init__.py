"""Discriminant analysis and nearest neighbours."""

__all__: list[str] = []

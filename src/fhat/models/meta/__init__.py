"""Models that are made of other models."""

__all__: list[str] = []

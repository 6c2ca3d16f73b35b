"""Trees and their ensembles."""

__all__: list[str] = []

"""Support vector machines and their kernels."""

__all__: list[str] = []

"""`fhat study`."""


def study() -> None:
    raise NotImplementedError

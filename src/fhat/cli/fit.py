"""`fhat fit`."""


def fit() -> None:
    raise NotImplementedError

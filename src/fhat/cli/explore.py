"""`fhat explore`."""


def explore() -> None:
    raise NotImplementedError

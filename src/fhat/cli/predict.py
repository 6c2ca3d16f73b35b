"""`fhat predict`."""


def predict() -> None:
    raise NotImplementedError

"""Results that show themselves as their summary."""

from fhat.display.summary import Summary


class Summarised:
    """Prints as its `summary()`, and renders as that in a notebook."""

    def summary(self) -> Summary:
        raise NotImplementedError

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

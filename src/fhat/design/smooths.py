"""The smooth terms of an additive model, `s` and `lo`. In a design each is one column, its x, which GAM expands."""

from dataclasses import dataclass
from typing import Any, TypeGuard

from fhat.core.errors import OptionError
from fhat.core.estimator import check_number
from fhat.design.expressions import Call, Constant, Expression

MAX_KNOTS = 500


@dataclass(frozen=True)
class SplineTerm:
    """`s(x)`: a cubic spline on `k` knots, with `df` degrees of freedom, times `by` or for each of its levels."""

    x: Expression
    df: float | None = None
    k: int | None = None
    by: Expression | None = None

    def __post_init__(self) -> None:
        if self.k is not None:
            check_number("k", self.k, 3, MAX_KNOTS, whole=True)
        if self.df is not None:
            check_number("df", self.df, 1, (self.k or MAX_KNOTS) - 1)
        if not isinstance(self.by, Expression | None):
            raise OptionError("by must be a column, without quotes.")


@dataclass(frozen=True)
class LocalTerm:
    """`lo(x)`: local regression on the nearest `span` of the distinct values."""

    x: Expression
    span: float = 0.5
    degree: int = 1

    def __post_init__(self) -> None:
        check_number("span", self.span, 0, strict=True)
        check_number("degree", self.degree, 1, 2, whole=True)


SMOOTHS: dict[str, Any] = {"s": SplineTerm, "lo": LocalTerm}


def is_smooth(node: Expression) -> TypeGuard[Call]:
    return isinstance(node, Call) and node.function in SMOOTHS


def read_smooth(call: Call) -> SplineTerm | LocalTerm:
    """Return what a call of `s` or `lo` asks for. It raises `OptionError` for a bad setting."""
    settings = [*call.arguments[1:], *(value for name, value in call.options if name != "by")]
    if not call.arguments or not all(isinstance(setting, Constant) for setting in settings):
        raise OptionError("give one column and then plain values: each column needs a smooth of its own.")

    def plain(node: Expression) -> Any:
        return node.value if isinstance(node, Constant) else node

    options = {name: plain(value) for name, value in call.options}
    term: SplineTerm | LocalTerm = SMOOTHS[call.function](call.arguments[0], *map(plain, call.arguments[1:]), **options)
    return term

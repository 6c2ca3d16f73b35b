"""What every figure is made with."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np
from rich.cells import cell_len

from fhat.core.arrays import Ints
from fhat.display.text import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Figure
else:
    Figure = Any

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#F0E442")
BLUE, RED, GREEN = COLOURS[:3]
INK, GREY, RULE = "#222222", "#8a8a8a", "#bbbbbb"
MAX_POINTS = 5000


@contextmanager
def canvas(
    panels: int = 1, columns: int = 2, size: tuple[float, float] | None = None, **sharing: Any
) -> Iterator[tuple[Figure, Any]]:
    """Give a styled figure and a list of its `panels` axes, each of `size` inches. Draw inside the block."""
    import matplotlib

    from fhat.display.style import STYLE, StyledFigure

    columns = min(columns, panels)
    rows = -(-panels // columns)
    width, height = size or ((6.8, 4.2) if panels == 1 else (8.4 / max(columns, 2), 3.2 if columns < 3 else 2.6))
    with matplotlib.rc_context(STYLE):
        figure = StyledFigure(figsize=(width * columns, height * rows), layout="constrained")
        axes = list(figure.subplots(rows, columns, squeeze=False, **sharing).ravel())
        for spare in axes[panels:]:
            spare.remove()
        yield figure, axes[:panels]


def short(name: object, most: int = 32) -> str:
    """Return a name as it fits in a figure, where a Chinese character is as wide as two letters."""
    text = printable(name)
    most = max(4, most * len(text) // max(cell_len(text), len(text), 1))
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def log_axis(axis: Any) -> None:
    """Make `axes.xaxis` or `axes.yaxis` logarithmic, with plain numbers on its ticks."""
    from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

    axis.axes.set(**{f"{axis.axis_name}scale": "log"})
    low, high = sorted(axis.get_view_interval())
    if high < 100 * low:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
    axis.set_minor_formatter(NullFormatter())


def thin(n: int) -> Ints:
    """Return which of `n` points to draw: all, or a fixed random sample of very many."""
    return np.arange(n) if n <= MAX_POINTS else np.sort(np.random.default_rng(0).choice(n, MAX_POINTS, replace=False))


def scatter(axes: Any, x: Any, y: Any, **style: Any) -> None:
    """Draw points, the smaller and fainter the more there are."""
    size, alpha = (16, 0.7) if len(x) < 300 else (9, 0.5) if len(x) < 2000 else (5, 0.35)
    axes.scatter(x, y, **{"s": size, "alpha": alpha, "linewidths": 0, "rasterized": len(x) > 500} | style)


def svg(figure: Figure) -> bytes:
    """Return a figure as SVG, with its text as text."""
    image = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(image, format="svg", metadata={"Date": None, "Creator": None})
    return image.getvalue()

"""Names within a figure: of regions, and beside points, where none covers another."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from fhat.core.arrays import Floats, Ints
from fhat.display.figures import colour, short
from fhat.display.text import cell

MAX_NAMED_POINTS = 60
MAX_NAMED_REGIONS = 20
SIDES = ((1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, 1), (1, -1), (-1, -1))


def name_regions(axes: Any, x: Floats, y: Floats, regions: Ints, names: Sequence[object]) -> None:
    """Name each class where its region of an even grid (up × across) is widest, as tints alone are hard to tell."""
    from scipy.ndimage import distance_transform_edt

    for k, name in enumerate(names[:MAX_NAMED_REGIONS]):
        depth = distance_transform_edt(np.pad(regions == k, 1))[1:-1, 1:-1]
        up, across = np.unravel_index(depth.argmax(), depth.shape)
        if depth.max() > 0.025 * len(x):
            backing = {"boxstyle": "round,pad=0.2", "fc": "white", "ec": colour(k), "alpha": 0.8}
            style = {"ha": "center", "va": "center", "size": 8, "in_layout": False, "zorder": 4}
            axes.text(x[across], y[up], short(name, 16), bbox=backing, **style)


class Labeller:
    """Writes names on axes whose limits and decorations are final. Widths are estimated, as a browser sets the text."""

    def __init__(self, axes: Any) -> None:
        axes.figure.get_layout_engine().execute(axes.figure)
        axes.apply_aspect()
        self.axes, self.per_pixel = axes, 72 / axes.figure.dpi
        self.frame = axes.bbox.extents * self.per_pixel
        self.taken = np.empty((0, 4))

    def avoid(self, points: Floats, radius: float = 2) -> None:
        """Keep names off these points."""
        at = self.axes.transData.transform(points) * self.per_pixel
        self.taken = np.vstack([self.taken, np.hstack([at - radius, at + radius])])

    def write(self, name: object, point: Floats, size: float, *, insist: bool = False, **style: Any) -> None:
        """Write `name` on the first free side of `point`, outwards if possible. Without room, only if we `insist`."""
        text, at = short(cell(name), 22), self.axes.transData.transform(point) * self.per_pixel
        half = np.array([(0.33 if insist else 0.29) * size * len(text), 0.55 * size])
        sides = sorted(SIDES, key=lambda side: -(point @ side) / np.hypot(*side)) if insist else SIDES
        for reach in (3, 12, 22, 34) if insist else (3,):
            for side in sides:
                shift = np.array(side) * (half + reach)
                low, high = at + shift - half, at + shift + half
                clashes = (low < self.taken[:, 2:]).all(axis=1) & (high > self.taken[:, :2]).all(axis=1)
                if not clashes.any() and (low > self.frame[:2] - 4).all() and (high < self.frame[2:] + 4).all():
                    self.taken = np.vstack([self.taken, np.append(low, high)])
                    leader = {"arrowstyle": "-", "lw": 0.4, "color": style.get("color")} if reach > 3 else None
                    placing = {"textcoords": "offset points", "ha": "center", "va": "center", "arrowprops": leader}
                    self.axes.annotate(text, point, shift, size=size, **placing, **style).set_in_layout(False)
                    return

    def name_rows(self, points: pd.DataFrame, colour: str) -> None:
        """Name the outermost points, if the rows have names."""
        if points.index.dtype.kind in "iu":
            return
        xy = points.to_numpy()
        self.avoid(xy)
        remoteness = np.square((xy - xy.mean(axis=0)) / (xy.std(axis=0) + 1e-300)).sum(axis=1)
        for row in np.argsort(-remoteness, kind="stable")[: MAX_NAMED_POINTS if len(xy) <= 200 else 10]:
            self.write(points.index[row], xy[row], 7, color=colour)

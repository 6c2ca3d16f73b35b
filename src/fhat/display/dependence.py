"""Figures of partial dependence."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fhat.display.figures import Figure, canvas, line_style, point_style, rug, short


class Curve(NamedTuple):
    """A column, and the values at which it was held."""

    name: str
    values: pd.Series
    is_factor: bool

    def place(self, axis: Any) -> Any:
        """Label a figure's axis for this column, and return where its values lie."""
        axis.set_label_text(short(self.name))
        if not self.is_factor and self.values.dtype.kind in "iuf":
            return self.values.to_numpy(float)
        if not self.is_factor and self.values.dtype.kind == "M":
            axis.set_tick_params(labelrotation=30 * (axis.axis_name == "x"))
            return self.values.dt.tz_localize(None).to_numpy()
        at, labels = np.arange(len(self.values)), [short(value, 18) for value in self.values]
        is_crowded = axis.axis_name == "x" and len(labels) * max(map(len, labels)) > 26
        style = {"rotation": 40 if len(at) <= 10 else 90, "ha": "right", "va": "center", "rotation_mode": "anchor"}
        axis.set_ticks(at, labels, fontsize=9 if len(at) <= 12 else 7, **(style if is_crowded else {}))
        return at


def dependence_figure(curves: Sequence[Curve], means: pd.DataFrame, quantity: str) -> Figure:
    """Draw a panel for each curve, on one scale. `means` has their rows one after another, and a column an output."""
    ends, columns = np.cumsum([len(curve.values) for curve in curves]), 2 if len(curves) in (2, 4) else 3
    with canvas(len(curves), columns, sharey=True) as (figure, panels):
        for axes, curve, end in zip(panels, curves, ends, strict=True):
            x = curve.place(axes.xaxis)
            for k, values in enumerate(means.iloc[end - len(x) : end].to_numpy().T):
                axes.plot(x, values, **(point_style(k) | {"ls": ""} if curve.is_factor else line_style(k)))
            if curve.is_factor:
                axes.set_xlim(-0.6, len(x) - 0.4)
            else:  # The values are quantiles, so their marks show where the rows are.
                rug(axes, x)
        figure.supylabel(short(quantity, 40), fontsize=10)
        panels[0].set_title("Partial dependence")
        if means.shape[1] > 1:
            dotted = any(curve.is_factor for curve in curves)
            styles = [line_style(k) | (point_style(k) if dotted else {}) for k in range(means.shape[1])]
            keys = [panels[0].plot([], [], **style)[0] for style in styles]
            figure.legend(keys, [short(name) for name in means], loc="outside right center")
    return figure


def surface_figure(curves: Sequence[Curve], means: pd.DataFrame, quantity: str) -> Figure:
    """Draw each output over the plane of two columns. In the rows of `means`, the second varies fastest."""
    with canvas(means.shape[1]) as (figure, panels):
        for axes, (name, values) in zip(panels, means.items(), strict=True):
            across, up = curves[0].place(axes.xaxis), curves[1].place(axes.yaxis)
            heights = values.to_numpy().reshape(len(across), len(up)).T
            mesh = axes.pcolormesh(across, up, heights, shading="nearest", cmap="viridis", rasterized=True)
            figure.colorbar(mesh, ax=axes, label=short(quantity if len(panels) == 1 else name, 40))
        panels[0].set_title("Partial dependence")
    return figure

"""What models around one other model share."""

from copy import copy
from dataclasses import field
from typing import Any, Self

from fhat.core.arrays import Floats, TableLike
from fhat.core.records import Finding
from fhat.design.blueprint import Encoding
from fhat.design.design import Design
from fhat.models.base import Plots
from fhat.models.meta.scales import Smearing
from fhat.models.supervised import Supervised


class Wrapper(Supervised):
    """Predicts with one fitted model. Where its own `formula`, `missing` or `unseen` is set, that model takes it."""

    model_: Supervised = field(init=False)
    smearing_: Smearing | None = field(init=False)
    """The way back to the plain response, if `model_` was fitted to a transformed one."""

    @property
    def _inner(self) -> Supervised:
        """The unfitted model inside, or the first of several."""
        raise NotImplementedError

    @property
    def _acting(self) -> Supervised:
        """The fitted model; or the unfitted one, when resampling holds the fits and asks how rows are treated."""
        return self.model_ if "model_" in vars(self) else self._inner

    @property
    def _encoding(self) -> Encoding:
        return self._inner._encoding

    def _handed_down(self, *names: str) -> dict[str, Any]:
        """Return those of these options that are not at their defaults."""
        return {name: value for name in names if (value := getattr(self, name)) != getattr(Wrapper, name)}

    def fitted_on(self, design: Design) -> Self:
        return self.fitted_to(design.sample)

    def _new_design(self, X: TableLike) -> Design:
        reader = copy(self._acting).set_params(**self._handed_down("unseen"))  # It may have been set after the fit.
        reader.blueprint_, reader.columns_, reader.named_ = self.blueprint_, self.columns_, self.named_
        return reader._new_design(X)

    def _predict(self, design: Design) -> Floats:
        scores = self.model_._predict(design)
        return self.smearing_.mean(scores) if self.smearing_ else scores

    def check(self) -> list[Finding]:
        return self.model_.check()

    def _plots(self) -> Plots:
        return self.model_._plots()

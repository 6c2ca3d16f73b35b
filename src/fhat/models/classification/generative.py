"""What the classifiers that apply Bayes' theorem share: the prior probability of each class."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np
import pandas as pd

from fhat.core.arrays import Array, Floats
from fhat.core.errors import DataError, OptionError, count, listing
from fhat.design.sample import Sample
from fhat.models.supervised import Classifying, by_class


class Generative(Classifying):
    """A model of x within each class. `priors` default to the classes' shares of the rows."""

    priors: Sequence[float] | Mapping[Any, float] | None = None

    def gather(self, *arguments: Any, **options: Any) -> Sample:
        sample = super().gather(*arguments, **options)
        if self.priors is not None and not sample.rows.resampled:
            classes = cast(Array, sample.classes)
            if not isinstance(self.priors, Mapping | pd.Series) and np.shape(self.priors) != classes.shape:
                raise OptionError(f"priors must have a probability for each of {listing(classes)}.")
            if abs((total := self._given_priors(classes, strict=True).sum()) - 1) > 1e-3:
                raise OptionError(f"priors must sum to 1, and they sum to {total:g}.")
        return sample

    def _priors(self, totals: Floats, classes: Array | None) -> Floats:
        """Return the priors of classes that have these total weights."""
        priors = totals if self.priors is None else self._given_priors(cast(Array, classes))
        return np.asarray(priors / priors.sum())

    def _given_priors(self, classes: Array, strict: bool = False) -> Floats:
        priors: Any = self.priors
        if not isinstance(priors, Mapping | pd.Series):
            if len(priors) != len(classes):
                raise DataError(
                    f"priors has {count(len(priors), 'value')}, and these rows have only {listing(classes)}: "
                    "give a mapping from classes to their priors."
                )
            priors = dict(zip(classes, priors, strict=True))
        return by_class("priors", priors, classes, strict=strict)

    @property
    def _class_index(self) -> pd.Index:
        return pd.Index(self.classes_, name="class")

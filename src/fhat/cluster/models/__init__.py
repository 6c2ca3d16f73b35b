"""The models that can be fitted from partitions. Each gives the model's own solver what it needs, from passes."""

from collections.abc import Callable
from typing import Any, TypeVar

from fhat.cluster.gathering import gather, refusal
from fhat.cluster.models import generative, likelihood, linear, unsupervised
from fhat.cluster.partitions import Partitions
from fhat.core.errors import OptionError
from fhat.models.base import Model
from fhat.models.classification import LDA, QDA, NaiveBayes
from fhat.models.linear import GLM, OLS, Logistic
from fhat.models.selection import PCR, PLS, BestSubset, Stepwise
from fhat.models.shrinkage import ElasticNet, Lasso, Ridge
from fhat.models.smoothing import GAM
from fhat.models.tuned import is_fixed
from fhat.models.unsupervised import PCA, KMeans

AnyModel = TypeVar("AnyModel", bound=Model)

PATHS = (Ridge, Lasso, ElasticNet, BestSubset, Stepwise, PCR, PLS)
FITTERS: dict[type, Callable[[Any, Partitions], None]] = {
    OLS: linear.fit_ols,
    **dict.fromkeys(PATHS, linear.fit_path),
    **dict.fromkeys((GLM, Logistic), likelihood.fit_glm),
    **dict.fromkeys((LDA, QDA), generative.fit_discriminant),
    NaiveBayes: generative.fit_naive_bayes,
    PCA: unsupervised.fit_pca,
    KMeans: unsupervised.fit_kmeans,
}


def fit(
    model: AnyModel, frame: Any, y: Any = None, weights: Any = None, group: Any = None, time: Any = None
) -> AnyModel:
    """Return a copy of `model`, fitted to a Dask DataFrame."""
    if group is not None or time is not None:
        raise refusal("Splitting by group or time")
    return fitted_to(model, checked_rows(model, frame, y, weights))


def checked_rows(model: Model, frame: Any, y: Any, weights: Any) -> Partitions:
    """Gather the rows, unless it is clear without a pass that the model cannot learn from them."""
    if error := obstacle(model):
        raise error
    return gather(model, frame, y, weights)


def fitted_to(model: AnyModel, rows: Partitions) -> AnyModel:
    """Return a copy of a model that has no `obstacle`, fitted to `rows`."""
    fitted = model.clone()
    FITTERS[type(model)](fitted, rows)
    fitted.n_rows_, fitted.n_dropped_ = len(rows), rows.dropped
    vars(fitted).pop("_design", None)
    vars(fitted).update(model.get_params(deep=False))
    return fitted


def obstacle(model: Any) -> OptionError | None:
    """Say why a model cannot be fitted exactly from partitions, if it cannot."""
    name, family = type(model).__name__, getattr(model, "family", "gaussian")
    if type(model) not in FITTERS:
        splines = "write its curves as ns(x, df=5) in OLS, GLM or Logistic"
        return refusal(name, splines if isinstance(model, GAM) else "use a model that streams, such as OLS or Logistic")
    model._check_options()
    match model:
        case OLS(cov="HAC"):
            return refusal('cov="HAC"')
        case Logistic(firth=True):
            return refusal("firth=True")
        case GLM(family="negative_binomial", theta=None):
            return refusal("Estimating theta", 'give theta=, or use family="quasipoisson"')
        case GLM() if family != "gaussian" and model.link in ("identity", "sqrt", *["log"] * (family == "binomial")):
            return refusal(f"The {model.link} link, whose best fit may lie on a boundary,", "use the default link")
        case PCA(missing="impute") | KMeans(missing="impute"):
            return refusal("Matrix completion", "fill the gaps first")
        case KMeans() if not is_fixed(model.k):
            return refusal("Choosing k by the gap statistic", "give k a number")
        case _ if isinstance(model, PATHS) and family != "gaussian":
            return refusal(f'{name} with family="{family}"', "use Logistic or GLM, as many rows need no penalty")
        case _ if isinstance(model, PATHS) and linear.is_tuned(model) and model.loss not in (None, "mse", "deviance"):
            return refusal(f'Tuning by loss="{model.loss}"', "tune by squared error")
    return None

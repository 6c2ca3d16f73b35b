"""The candidates of a study, from the simplest to the most complex. A new model joins with one line in `_catalogue`."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from fhat.core.errors import OptionError, count, silence, suggestion
from fhat.core.messages import say
from fhat.design.expressions import Call, Column, columns_in
from fhat.design.parser import parse
from fhat.design.sample import Sample
from fhat.models.baseline import Baseline
from fhat.models.classification import LDA, QDA, KNNClassifier, KNNRegressor, NaiveBayes
from fhat.models.linear import GLM, OLS, Logistic, OrdinalLogistic
from fhat.models.meta import Logged
from fhat.models.meta.foreign import Foreign
from fhat.models.neural import NeuralNet
from fhat.models.selection import PCR, PLS, BestSubset, Stepwise
from fhat.models.shrinkage import ElasticNet, Lasso, Ridge
from fhat.models.smoothing import GAM
from fhat.models.supervised import Supervised
from fhat.models.survival import Cox
from fhat.models.svm import SVM, KernelLogistic, KernelRidge
from fhat.models.trees import (
    BART,
    AdaBoost,
    BoostingClassifier,
    BoostingRegressor,
    ForestClassifier,
    ForestRegressor,
    TreeClassifier,
    TreeRegressor,
)
from fhat.models.trees.boosting import HELD_OUT_ROWS
from fhat.resample.folds import Seed, SomeFolds, Splits
from fhat.studies.criterion import Criterion
from fhat.studies.forecasting.forecasts import naive_forecasts, trend_models
from fhat.studies.table.data import MANY_ROWS, SKEWED, StudyData
from fhat.tables.kinds import infer_kinds
from fhat.tables.schema import evident_order, ordered_levels

BASELINE, ENSEMBLE = "Baseline", "Ensemble"
PLAIN = (BASELINE, "OLS", "Logistic", "Cox")  # What the others are measured against, so the race never stops them.
# In an ensemble these did more harm than good, on the tables of benchmarks/development.json: some by their noise, and
# some by growing exponentially beyond the training rows.
UNBLENDED = (BASELINE, "Tree", "KNN", "NaiveBayes", "OLS (log)", "Lasso (log)")
SMALL_COUNT = 10
FINAL_RUNS, MAX_RERUN_ROWS = 3, 50_000
ROUGH = SomeFolds(5, 2)
MAX_TREND_COLUMNS = 1000
QUICK_FIT = 2e9  # Rows × coefficients², for a trial fit that no budget need count.


@dataclass(frozen=True)
class Candidate:
    name: str
    model: Supervised
    family: str
    unsuited: str | None = None
    """Why it does not suit the table, if it does not."""
    stream: Callable[[Sample], Supervised] | None = None
    """In a study of a sample: fits the model to some of the sample's rows, and to all the rest of the table."""
    races: bool = False
    """Whether it may be stopped early. One that the user named is not."""
    blends: bool = True
    """Whether the ensemble may take it."""
    members: Mapping[str, float] | None = None
    """For the ensemble, the weight of each candidate in it."""
    steadied: Supervised | None = None
    """The model to hand over, if it averages out some of the randomness of `model`, and so should err a little less."""

    @property
    def final(self) -> Supervised:
        return self.steadied or self.model


def _catalogue(data: StudyData, splits: Splits) -> Iterator[Candidate]:
    n, p = len(data.x), data.width
    k = data.y.nunique() if data.classifies else 0
    family: Any = "gaussian" if not k else "binomial" if k == 2 else "multinomial"
    counts, skewed = data.task == "count", data.is_skewed
    unknowns = p * max(k - 1, 1)
    fewest = min(map(len, splits.trains)) if splits.trains else n - int(splits.sizes.max())
    cv = 5 if n < MANY_ROWS else 0.2  # For the models whose inner folds each cost a whole fit.

    def limit(rows: float = math.inf, columns: float = math.inf, per_row: float = math.inf) -> str | None:
        if unknowns > per_row * n:
            return say("{unknowns:,} coefficients are too many for {rows}", unknowns=unknowns, rows=count(n, "row"))
        if per_row < 1 and p + 1 >= fewest:
            return say("{unknowns:,} coefficients are too many for a fold of {n:,} rows", unknowns=unknowns, n=fewest)
        if unknowns > columns:
            return say("it would be slow with {unknowns:,} coefficients", unknowns=unknowns)
        return say("it would be slow on more than {n:,.0f} rows", n=rows) if n > rows else None

    if data.events is not None:
        yield from _survival_catalogue(data, cv, limit)
        return
    plain, additive = limit(columns=2000, per_row=0.6), limit(columns=100, per_row=0.25)
    gram, distances = limit(columns=3000) if p < n else None, limit(rows=MANY_ROWS, columns=1000)
    forest, n_trees = ForestClassifier if k else ForestRegressor, 200 if n < 2000 else 150 if n < MANY_ROWS else 100

    yield Candidate(BASELINE, Baseline(classify=bool(k)), "baseline")
    if k > 2 and (order := _order_of(data)):
        ordinal = limit(columns=2000 * (k - 1), per_row=0.6 * (k - 1))
        yield Candidate("OrdinalLogistic", OrdinalLogistic(order=order), "linear", ordinal)
    yield Candidate("Logistic" if k else "OLS", Logistic() if k else OLS(), "linear", plain)
    if counts:
        yield Candidate("Poisson", GLM(family="quasipoisson"), "linear", plain)
    if skewed:
        yield Candidate("OLS (log)", Logged(OLS()), "linear", plain)
    if not k:
        stepwise = Stepwise(max_size=min(p, 40, n // 3, fewest // 2) if p > 24 else None)
        yield Candidate("BestSubset", BestSubset(), "linear", limit(columns=24, per_row=0.6))
        yield Candidate("Stepwise", stepwise, "linear", limit(columns=2000))
    yield Candidate("Lasso", Lasso(family=family, cv=cv), "linear")
    if counts:
        yield Candidate("Lasso (Poisson)", Lasso(family="poisson", cv=cv), "linear")
    if skewed:
        yield Candidate("Lasso (log)", Logged(Lasso(cv=cv)), "linear")
    yield Candidate("ElasticNet", ElasticNet(family=family, cv=cv), "linear", limit(columns=5000))
    yield Candidate("Ridge", Ridge(family=family, cv=cv), "linear", gram)
    if k:
        qda = QDA(shrinkage=[0.02, 0.1, 0.3, 0.6, 1], cv=5)
        yield Candidate("LDA", LDA(), "linear", plain)
        yield Candidate("NaiveBayes", NaiveBayes(laplace=1), "generative")
        yield Candidate("QDA", qda, "generative", limit(columns=300, per_row=0.3))
    else:
        yield Candidate("PCR", PCR(), "linear", gram)
        yield Candidate("PLS", PLS(), "linear", gram)
    yield Candidate("Tree", (TreeClassifier if k else TreeRegressor)(cv=cv), "tree")
    gam = GAM(family="binomial" if k else "gaussian")
    yield Candidate("GAM", gam, "additive", say("it takes only two classes") if k > 2 else additive)
    if counts:
        yield Candidate("GAM (Poisson)", GAM(family="quasipoisson"), "additive", additive)
    if skewed:
        yield Candidate("GAM (log)", Logged(GAM()), "additive", additive)
    yield Candidate("KNN", (KNNClassifier if k else KNNRegressor)(cv=5), "neighbours", distances)
    if k:
        few = limit(rows=3000 / (k - 1), columns=1000)
        yield Candidate("KernelLogistic", KernelLogistic(cv=3, rank=100), "kernel", few)
        yield Candidate("SVM", SVM(probability=True, cv=3), "kernel", limit(rows=3000, columns=1000))
    else:
        yield Candidate("KernelRidge", KernelRidge(), "kernel", distances)
    if skewed:
        yield Candidate("KernelRidge (log)", Logged(KernelRidge()), "kernel", distances)
    yield Candidate("Bagging", forest(n_trees=100, max_features="all"), "forest", limit(rows=MANY_ROWS, columns=200))
    yield Candidate("Forest", forest(n_trees=n_trees), "forest")
    if k:
        yield Candidate("AdaBoost", AdaBoost(cv=3 if n < 5000 else 0.2), "boosting", limit(rows=MANY_ROWS, columns=200))
    yield Candidate("Boosting", BoostingClassifier() if k else BoostingRegressor(), "boosting")
    if counts:
        yield Candidate("Boosting (Poisson)", BoostingRegressor(family="poisson"), "boosting")
    if k <= 2:
        yield Candidate("BART", BART(family=family, n_trees=50, burn_in=150, n_draws=40, thin=5), "boosting")
    yield Candidate("NeuralNet", NeuralNet(family=family), "neural")


def _on_request(data: StudyData) -> set[str]:
    """Name the candidates that run only if they are asked for, as on such a table another does much the same."""
    n, names = len(data.x), {"BestSubset", "ElasticNet", "PCR", "PLS", "KernelLogistic", "Bagging", "AdaBoost", "BART"}
    if data.task != "count" or data.is_skewed or (data.y.skew() <= SKEWED and data.y.mean() >= SMALL_COUNT):
        names |= {"Poisson", "Lasso (Poisson)", "GAM (Poisson)", "Boosting (Poisson)"}
    if data.classifies and n > 20 * data.width * (data.y.nunique() - 1):
        names.add("Ridge")
    if data.width > 100:
        names.add("Stepwise")
    if n > 2000:
        names |= {"KNN", "KernelRidge (log)"}
    if n > 5000:
        names.add("KernelRidge")
    return names


def _survival_catalogue(data: StudyData, cv: float, limit: Callable[..., str | None]) -> Iterator[Candidate]:
    """It is the events, and not the rows, that bear coefficients."""
    share = float(data.sample.y["event"].mean())
    yield Candidate(BASELINE, data.baseline, "baseline")
    yield Candidate("Cox", Cox(), "linear", limit(columns=2000, per_row=0.5 * share))
    yield Candidate("Lasso", Lasso(family="cox", cv=cv), "linear")
    yield Candidate(
        "Ridge", Ridge(family="cox", cv=cv), "linear", limit(columns=3000) if data.width < len(data.x) else None
    )
    yield Candidate("GAM", GAM(family="cox"), "additive", limit(columns=100, per_row=0.5 * share))
    yield Candidate("Boosting", BoostingRegressor(family="cox"), "boosting")


def _with_forecasts(catalogue: list[Candidate], criterion: Criterion) -> list[Candidate]:
    """For rows in time, the best naive forecast is the baseline, and trends come before the trees that lack one."""
    naive = [Candidate(name, model, "baseline") for name, model in naive_forecasts(criterion).items()]
    first = [replace(naive[0], name=BASELINE), *naive] if naive else catalogue[:1]
    slow = f"it would be slow with more than {MAX_TREND_COLUMNS} coefficients"
    unsuited = slow if criterion.data.width > MAX_TREND_COLUMNS else None
    trends = [Candidate(name, model, "trend", unsuited) for name, model in trend_models(criterion)]
    cut = 1 + sum(each.family == "linear" for each in catalogue)
    return [*first, *catalogue[1:cut], *trends, *catalogue[cut:]]


def _order_of(data: StudyData) -> list[str] | None:
    """Return the classes from the lowest, if the target is ordinal."""
    name, given = data.question.target, data.question.kinds.get(data.question.target)
    kind = infer_kinds(data.y.to_frame(name), {name: given} if given else None)[name]
    if kind != "ordinal":
        return None
    is_ordered = getattr(data.y.dtype, "ordered", False)
    return (None if is_ordered else evident_order(data.y.unique())) or list(ordered_levels(data.y, "ordinal"))


def candidates(criterion: Criterion, models: Any, seed: Seed) -> list[Candidate]:
    """Return the baseline and then fhat's candidates, or the user's `models`: objects, or names of fhat's.

    The name `"all"` stands for all of fhat's, even those that run only on request. The user's own come last.
    """
    data = criterion.data
    known = {
        each.name: replace(each, races=each.name not in PLAIN, blends=each.name not in UNBLENDED)
        for each in _with_forecasts(list(_catalogue(data, criterion.splits)), criterion)
    }
    usual = known.keys() - _on_request(data) if models is None else {BASELINE}
    wanted = {name: known[name] for name in usual}
    if models is None:
        models = []
    elif not isinstance(models, Mapping | list | tuple):
        models = [models]
    own = {}
    for item in models.items() if isinstance(models, Mapping) else models:
        name, model = item if isinstance(item, tuple) else (None, item)
        if not isinstance(model, str):
            name = str(name or (getattr(model, "formula", None) and repr(model)) or type(model).__name__)
            while name in own or name in (*known, ENSEMBLE):
                name += " (yours)" if name in (*known, ENSEMBLE) else "′"
            own[name] = _own(name, model, criterion)
        elif model == "all":
            wanted = known | wanted
        else:
            match = next((other for other in known if other.casefold() == model.strip().casefold()), None)
            if match is None:
                hint = suggestion(model, known, "candidates", most=len(known))
                raise OptionError(f"This study has no candidate {model!r}. {hint}")
            wanted[match] = replace(known[match], unsuited=None, races=False, blends=match != BASELINE)
    chosen = [wanted[name] for name in known if name in wanted]
    if data.most_folds < 3:
        few = say(
            "there are too few {units} to tune it within a fold",
            units=say("times") if data.question.time else say("groups"),
        )
        chosen = [replace(each, unsuited=few) if _is_tuned(each.model) else each for each in chosen]
    ours = [replace(each, model=for_study(each.model, criterion, seed)) for each in chosen]
    return [_rough_in_folds(_unseparated(each, data), data) for each in ours] + list(own.values())


def _rough_in_folds(candidate: Candidate, data: StudyData) -> Candidate:
    """Keep for the final fit what gains a percent or two at several times the cost: more runs, and more inner folds."""
    model, n = candidate.model, len(data.x)
    rough = replace(ROUGH, k=min(ROUGH.k, _most_folds(data)))
    if isinstance(model, NeuralNet):
        return replace(candidate, model=model.clone(cv=rough), steadied=model)
    if isinstance(model, BoostingRegressor | BoostingClassifier) and n <= MAX_RERUN_ROWS:
        # On more rows, boosting takes no more folds than that by itself.
        tested = model.clone(cv=rough) if n < ROUGH.k * HELD_OUT_ROWS else model
        return replace(candidate, model=tested, steadied=model.clone(n_runs=FINAL_RUNS))
    return candidate


def _most_folds(data: StudyData) -> int:
    return max(min(data.most_folds, data.rarest // 2), 2)


def _is_tuned(model: Supervised) -> bool:
    return any(key.rpartition("__")[2] == "cv" for key in model.get_params())


def _unseparated(candidate: Candidate, data: StudyData) -> Candidate:
    """Give logistic regression Firth's penalty where the classes are separated, as it would predict only 0 and 1."""
    model = candidate.model
    if not isinstance(model, Logistic) or candidate.unsuited:
        return candidate
    if len(data.x) * (data.width * (data.y.nunique() - 1)) ** 2 < QUICK_FIT:
        with silence(), suppress(ValueError):  # The comparison reports a failure.
            if model.fitted_to(data.sample_for(model)).fit_.result.separated:
                return replace(candidate, model=model.clone(firth=True))
    return candidate


def _own(name: str, model: Any, criterion: Criterion) -> Candidate:
    """Wrap a user's model so that it is scored on the same rows, and the same scale, as the rest."""
    model = model if isinstance(model, Supervised) else Foreign(model)
    model._check_options()
    data = criterion.data
    target, unsuited = Column(data.question.target), None
    if model.has_survival != (data.events is not None):
        unsuited = "it needs an event" if model.has_survival else "it does not take censored times"
    elif model.has_survival:
        if model.formula and (response := parse(model.formula)[0]) and columns_in(response)[:1] != (target.name,):
            unsuited = f"it predicts {response}, which cannot be compared with {target}"
        elif model.formula:  # The study's own event takes the place of the formula's.
            family = {"family": "cox"} if hasattr(model, "family") else {}
            model = model.clone(formula=f"~ {parse(model.formula)[1]}", **family)
    elif model.formula and (response := parse(model.formula)[0]) not in (None, target):
        if response == Call("log", (target,)):
            model = Logged(model.clone(formula=f"~ {parse(model.formula)[1]}"))
        else:
            unsuited = f"it predicts {response}, which cannot be compared with {target}"
    if data.classifies != (model.classifies) or data.classifies != model.has_probabilities:
        unsuited = "it gives no probabilities of classes" if data.classifies else "it is a classifier"
    return Candidate(name, model if unsuited else for_study(model, criterion), name, unsuited)


def for_study(model: Supervised, criterion: Criterion, seed: Seed = 0) -> Supervised:
    """Make a model, and any inside it, answer the question, keep all the rows, fit in the folds and follow the seed."""
    data, changes = criterion.data, dict[str, Any]()
    most_folds = _most_folds(data)
    for key, value in model.get_params().items():
        option = key.rpartition("__")[2]
        if "estimator__" in key:  # Another library's options mean other things.
            changes |= {key: most_folds} if option == "cv" and isinstance(value, int) and value > most_folds else {}
        elif option == "missing" and value == "drop":
            changes[key] = "impute"
        elif option == "cv" and isinstance(value, int) and value > most_folds:
            changes[key] = most_folds
        elif option == "random_state" and seed != 0:
            changes[key] = seed
        elif option == "loss" and value is None:
            changes[key] = criterion.tuning_loss
        elif option == "positive" and value is None and "ref=" not in (model.formula or "").replace(" ", ""):
            changes[key] = data.decision.get("positive")
        elif option in ("costs", "threshold") and data.question.costs:
            changes[key] = data.decision.get(option)
    return model.clone(**changes)

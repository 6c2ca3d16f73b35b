"""An ensemble of the candidates, by greedy selection on their held-out predictions (Caruana and others 2004).

Share half of the picks among the leading candidates. Then add the candidate that lowers the error of the members' mean
most, even if it is one already, and do so again. A candidate's weight is its share of the picks. The even start keeps
the weights of a small table from following its noise.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from fhat.core.arrays import Bools, Floats, Ints
from fhat.models.meta import Average
from fhat.studies.contest.budget import Budget
from fhat.studies.contest.candidates import ENSEMBLE, Candidate
from fhat.studies.contest.outcome import Outcome
from fhat.studies.criterion import Criterion

PICKS = 10
FLEXIBLE = ("kernel", "forest", "boosting", "neural")
NEAR, FAR = 2, 1.5  # In standard errors of the gap to the best, and as a multiple of its error.
MAX_CELLS = 50_000


def greedy_weights(criterion: Criterion, candidates: Sequence[Candidate], scores: Floats, rows: Ints) -> Floats:
    """Return the candidates' weights, as chosen on some `rows` of their scores (candidate × held-out row)."""
    rows = rows[:: 1 + len(rows) * scores[0, 0].size // MAX_CELLS]
    y, scores, shares = criterion.y[rows], scores[:, rows], criterion.weights[rows] / criterion.weights[rows].sum()
    first = _leaders(candidates, criterion.guide.losses(y, scores, shares), shares)
    picks = PICKS * first / first.sum()
    total = np.tensordot(picks, scores, 1)
    for size in range(PICKS + 1, 2 * PICKS + 1):
        pick = np.argmin(criterion.guide.losses(y, (total + scores) / size, shares) @ shares)
        picks[pick] += 1
        total += scores[pick]
    return np.asarray(picks / (2 * PICKS))


def _leaders(candidates: Sequence[Candidate], losses: Floats, shares: Floats) -> Bools:
    """Return which candidates start in the ensemble: the best, and the flexible ones that cannot be told from it."""
    errors = losses @ shares
    best = np.argmin(errors)
    gaps = errors - errors[best]
    se = np.linalg.norm((losses - losses[best] - gaps[:, None]) * shares, axis=1)
    leaders = (gaps <= NEAR * se) & (errors < FAR * errors[best]) & [each.family in FLEXIBLE for each in candidates]
    leaders[best] = True
    return np.asarray(leaders)


def ensemble(outcomes: Sequence[Outcome], criterion: Criterion, budget: Budget) -> Outcome | None:
    """Return the ensemble, if it has two members or more. Each fold is scored with weights that the others chose."""
    outcomes = _affordable([outcome for outcome in outcomes if outcome.candidate.blends], criterion, budget)
    if len(outcomes) < 2 or not (parts := list(criterion.parts())):
        return None
    scores = np.array([outcome.scores for outcome in outcomes])
    weigh = partial(greedy_weights, criterion, [outcome.candidate for outcome in outcomes], scores)
    weights = weigh(np.arange(scores.shape[1]))
    members = [outcome for outcome, weight in zip(outcomes, weights, strict=True) if weight]
    if len(members) < 2:
        return None
    blended = np.empty_like(scores[0])
    for part in parts:
        blended[part] = np.tensordot(weigh(np.flatnonzero(~part)), scores[:, part], 1)
    models = [member.candidate.model for member in members]
    model = Average(models, weights=weights[weights > 0].round(4).tolist(), **criterion.data.decision)
    shares = {member.candidate.name: weight for member, weight in zip(members, model.weights or (), strict=True)}
    seconds = sum(member.seconds for member in members)
    steadied = model.clone(models=[member.candidate.final for member in members])
    return Outcome.of(
        Candidate(ENSEMBLE, model, "average", members=shares, steadied=steadied), blended, seconds, criterion
    )


def _affordable(outcomes: Sequence[Outcome], criterion: Criterion, budget: Budget) -> list[Outcome]:
    """Return those that the time left can refit together, with the best having the first claim."""
    ranked = sorted(outcomes, key=lambda outcome: criterion.mean(outcome.losses))
    names = budget.affordable([outcome.candidate.name for outcome in ranked])
    return [outcome for outcome in outcomes if outcome.candidate.name in names]

"""The whole choice: sample, sweep, score, judge, and fit all the rows."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from centroidal.checks import check_seed
from centroidal.engine.dataset import Dataset
from centroidal.engine.options import Options, check_choice, check_count
from centroidal.engine.sampling import sample
from centroidal.engine.seeding import random_rows
from centroidal.engine.solve import Progress
from centroidal.fitting import Fit, fit, pose
from centroidal.selection import rule, scores
from centroidal.selection.panel import Panel
from centroidal.selection.reference import Reference
from centroidal.selection.scores import LOOK_AHEAD, Curve
from centroidal.selection.sweep import Sweep

CRITERIA = ("auto", *rule.TITLES)
MAX_K = 192
_ALTERNATIVES = 3


@dataclasses.dataclass(frozen=True, eq=False)
class Choice:
    k: int  # 1 if the data has no cluster structure
    alternatives: list[int]  # The best first
    criterion: str  # The key of `scores` that ranked them
    reason: str
    stability: Curve  # From 0 to 1, for k (unless it is 1) and the alternatives
    scores: dict[str, Curve] = dataclasses.field(repr=False)
    centers: dict[int, np.ndarray] = dataclasses.field(repr=False)
    fit: Fit = dataclasses.field(repr=False)
    model: Any = dataclasses.field(repr=False)  # The fit's; `choose_k` puts a `KMeans` here.


def choose(
    X: Any,
    options: Options,
    *,
    k_max: int | None = None,
    criterion: str = "auto",
    weights: Any = None,
    seed: Any = None,
    gaps: bool = False,
    progress: Progress | None = None,
) -> Choice:
    """Choose k on a sample, and fit all the rows at that k. `options.n_clusters` is not read."""
    _check(options, k_max, criterion)
    problem, rng = pose(X, options, weights, gaps), check_seed(seed)
    tell = progress or (lambda _: None)
    data = _sample(problem.data, k_max or MAX_K, rng)
    sweep, panel = Sweep(data, rng), Panel(data, rng)
    tell("choosing k")
    end = _explore(sweep, panel, k_max, criterion, tell)
    curves = {
        "inertia": {k: problem.inertia(found.cost) for k, found in sorted(sweep.solutions.items())},
        **{name: measure(sweep) for name, measure in _measures(panel).items()},
    }
    curves = {name: _up_to(end, curve) for name, curve in curves.items()}
    verdict = _judge(curves, sweep, criterion, end)
    k, *alternatives = list(dict.fromkeys(verdict.ranking))[: 1 + _ALTERNATIVES]

    tell("resampling the best candidates")
    stability = {j: panel.stability(sweep.solutions[j], rng) for j in (k, *alternatives) if j > 1}
    centers = {j: problem.model(sweep.solutions[j].centers).centers for j in range(1, end + 1)}
    if k > 1:  # One cluster needs no start, and under cosine its centre may have no direction.
        options = dataclasses.replace(options, init=lambda *_, **__: centers[k], n_init=1)
    options = dataclasses.replace(options, n_clusters=k)
    result = fit(problem.X, options, weights=weights, seed=rng, gaps=gaps, progress=progress)
    return Choice(
        k=k,
        alternatives=alternatives,
        criterion=verdict.criterion,
        reason=verdict.reason,
        stability=stability,
        scores=curves,
        centers=centers,
        fit=result,
        model=result.model,
    )


def _check(options: Options, k_max: int | None, criterion: str) -> None:
    check_count("k_max", k_max, None)
    check_choice("criterion", criterion, CRITERIA)
    if options.start_is_given:
        raise ValueError("an array as init fixes the number of clusters, so k cannot be chosen")
    if options.is_limited:
        raise ValueError("min_size and max_size need a number of clusters, so k cannot be chosen")


def _sample(data: Dataset, k_max: int, rng: np.random.Generator) -> Dataset:
    size = max(min(10_000, 2**21 // data.d), 20 * k_max)
    return sample(data, size, random_rows(data, min(32, data.n), rng), rng)


def _measures(panel: Panel) -> dict[str, Callable[[Sweep], Curve]]:
    return {
        "elbow": scores.elbow,
        "silhouette": panel.silhouettes,
        "calinski_harabasz": scores.calinski_harabasz,
        "bic": scores.bic,
    }


def _explore(sweep: Sweep, panel: Panel, k_max: int | None, criterion: str, tell: Progress) -> int:
    """Sweep up to `k_max`, or for as long as the best k lies near the end. Returns that end."""
    n = sweep.data.n
    if n < 3:
        return 1
    ends = _ends(n, sweep.data.d) if k_max is None else [min(k_max, n - 1)]
    # Many small clusters look like noise at first, so rough fits look ahead of the sweep.
    for end in ends[1:]:
        sweep.search(min(end + LOOK_AHEAD, n - 1))
    measures = _measures(panel)
    watched = {"silhouette", "calinski_harabasz", criterion} & measures.keys()
    for end in ends:
        tell(f"choosing k: up to {end}")
        sweep.extend(min(end + LOOK_AHEAD, n - 1))
        if sweep.end <= end:  # There are no more distinct rows.
            break
        leaders = [rule.ranked(measures[name](sweep), sweep)[0] for name in watched]
        elbows = scores.elbow(sweep)
        leaders += [k for k in rule.ranked(elbows)[:1] if elbows[k] >= rule.SHARP]
        if not rule.is_near_end(max(leaders), end):
            break
    return min(end, sweep.end)


def _ends(n: int, d: int) -> list[int]:
    """The ranges to try, each twice the last, while clusters keep ten rows and centres fit."""
    ends = [min(rule.FEW, n // 2)]
    cap = min(MAX_K, n // 10, math.isqrt(2**26 // d))
    while ends[-1] < cap:
        ends.append(min(2 * ends[-1], cap))
    return ends


def _up_to(end: int, curve: Curve) -> Curve:
    return {k: value for k, value in curve.items() if k <= end}


def _judge(curves: dict[str, Curve], sweep: Sweep, criterion: str, end: int) -> rule.Verdict:
    """Apply the criterion. The gap statistic is costly, and joins `curves` only if it is asked."""
    if end == 1:
        cause = "k_max is 1" if sweep.end > 1 else "too few rows differ"
        return rule.Verdict([1], "inertia", f"No split could be scored: {cause}.")
    if criterion not in ("auto", "gap"):
        return rule.by_score(criterion, curves[criterion])
    reference = Reference(sweep.data, sweep.rng)
    if criterion == "auto":
        return rule.by_default(curves, sweep, reference)
    gaps, errors = reference.gap(sweep)
    curves["gap"] = _up_to(end, gaps)
    return rule.by_score("gap", curves["gap"], errors)

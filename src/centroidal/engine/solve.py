"""From data and options to the best final assignment: starts, search and restarts."""

import dataclasses
from collections.abc import Callable, Iterable

import numpy as np

from centroidal.engine import seeding
from centroidal.engine.dataset import Dataset
from centroidal.engine.limits import start_within_limits
from centroidal.engine.lloyd import Stage, conclude, in_order, lloyd
from centroidal.engine.one_column import optimal_centers
from centroidal.engine.options import Options
from centroidal.engine.search import passes_after, search

Progress = Callable[[str], None]
Start = Callable[[], np.ndarray]


def first_centers(
    data: Dataset, options: Options, given: Start | None, rng: np.random.Generator
) -> np.ndarray:
    """Where the Lloyd loop starts: the user's centres or seeded ones, searched from if asked."""
    k = int(options.n_clusters)

    def start() -> np.ndarray:
        if _is_one_column(data, options):
            column = data.take(np.arange(data.n))[:, 0]
            return data.rounded(optimal_centers(column, k, data.weights)[:, None])
        if given or options.init == "random":
            centers = given() if given else seeding.random_rows(data, k, rng)
            return search(data, options, centers, rng) if options.searches else centers
        if options.searches:
            return search(data, options, None, rng)
        return seeding.greedy_plus_plus(data, k, rng)

    return start_within_limits(data, options, start)


def _is_one_column(data: Dataset, options: Options) -> bool:
    """Whether the optimum itself is within reach."""
    return options.searches and data.d == 1 and bool(data.whole) and not data.reading.cosine


def _finish(
    data: Dataset, centers: np.ndarray, options: Options, rng: np.random.Generator
) -> Iterable[Stage]:
    """Lloyd's loop on all rows, for as long as the effort allows."""
    if options.searches and not options.is_limited and not _is_one_column(data, options):
        if not (passes := passes_after(data, options)):
            last = Stage(1, "assign", centers, in_order(len(centers)), "max_iter")
            return [conclude(data, last, options.empty, rng)]
        options = dataclasses.replace(options, max_iter=passes)
    return lloyd(data, centers, options, rng, renumber=not options.keeps_order)


def restarts(options: Options) -> int:
    if options.start_is_given:
        return 1
    if options.n_init != "auto":
        return int(options.n_init)
    return 1 if options.searches or options.init == "k-means++" else 10  # As in scikit-learn


def solve(
    data: Dataset,
    options: Options,
    given: Start | None,
    rng: np.random.Generator,
    progress: Progress | None,
) -> tuple[Stage, float]:
    """The best run's final assignment, and its cost. `given` supplies the user's own starts."""
    best: tuple[Stage, float] | None = None
    runs = 1 if _is_one_column(data, options) else restarts(options)
    for run in range(1, runs + 1):
        prefix = f"start {run} of {runs}, " if runs > 1 else ""
        if progress:
            progress(f"{prefix}choosing centres")
        centers = first_centers(data, options, given, rng)
        for stage in _finish(data, centers, options, rng):
            if progress and stage.phase == "assign":
                progress(f"{prefix}pass {stage.iteration}")
        cost = float(data.costs(stage.centers, stage.ranks).sum())
        if best is None or cost < best[1]:
            best = stage, cost
    assert best
    return best

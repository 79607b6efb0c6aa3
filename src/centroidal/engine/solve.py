"""From data and options to the best final assignment: starts, search and restarts."""

from collections.abc import Callable

import numpy as np

from centroidal.engine import seeding
from centroidal.engine.dataset import Dataset
from centroidal.engine.limits import start_within_limits
from centroidal.engine.lloyd import Stage, lloyd
from centroidal.engine.one_column import optimal_centers
from centroidal.engine.options import Options

Progress = Callable[[str], None]
Start = Callable[[], np.ndarray]


def first_centers(
    data: Dataset, options: Options, given: Start | None, rng: np.random.Generator
) -> np.ndarray:
    def start() -> np.ndarray:
        if given:
            return given()
        seed = seeding.random_rows if options.init == "random" else seeding.greedy_plus_plus
        return seed(data, int(options.n_clusters), rng)

    return start_within_limits(data, options, start)


def optimal_start(data: Dataset, options: Options) -> Start | None:
    """A source of the optimum itself, if the data is one column in memory."""
    if not (options.searches and data.d == 1 and data.whole) or data.reading.cosine:
        return None

    def start() -> np.ndarray:
        column = data.take(np.arange(data.n))[:, 0]
        return data.rounded(optimal_centers(column, options.n_clusters, data.weights)[:, None])

    return start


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
    runs = restarts(options)
    if optimal := optimal_start(data, options):
        runs, given = 1, optimal
    for run in range(1, runs + 1):
        prefix = f"start {run} of {runs}, " if runs > 1 else ""
        if progress:
            progress(f"{prefix}choosing centres")
        centers = first_centers(data, options, given, rng)
        for stage in lloyd(data, centers, options, rng, renumber=not options.keeps_order):
            if progress and stage.phase == "assign":
                progress(f"{prefix}pass {stage.iteration}")
        cost = float(data.costs(stage.centers, stage.ranks).sum())
        if best is None or cost < best[1]:
            best = stage, cost
    assert best
    return best

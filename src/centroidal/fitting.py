"""A whole fit, from the user's values to a model and labels in the user's units."""

import dataclasses
import functools
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from centroidal.blocks.block import Reading
from centroidal.blocks.convert import as_block, is_sparse
from centroidal.blocks.shard import Shard
from centroidal.checks import check_matrix, check_seed, check_weights
from centroidal.engine.dataset import Dataset, refuse_row
from centroidal.engine.lloyd import Stage, lloyd
from centroidal.engine.options import Options, check_count
from centroidal.engine.solve import Progress, Start, first_centers, solve
from centroidal.model import Model, as_centers


@dataclasses.dataclass(frozen=True, eq=False)
class Fit:
    model: Model
    labels: np.ndarray
    inertia: float
    n_iter: int
    stop_reason: str

    @functools.cached_property
    def sizes(self) -> np.ndarray:
        """Rows in each cluster."""
        return np.bincount(self.labels, minlength=len(self.model.centers))


class Step(NamedTuple):
    """Lloyd's algorithm at one moment. After a move, `inertia` is that of the same `labels`."""

    iteration: int
    phase: str  # "start", "assign" or "move"
    centers: np.ndarray
    labels: np.ndarray | None
    inertia: float | None
    stop_reason: str | None = None  # Set on the last step


class Problem:
    """Checked input, as the engine's data, and the way back to the user's units."""

    def __init__(self, X: Any, options: Options, weights: Any = None, gaps: bool = False) -> None:
        self.X, self.options = check_matrix(X), options
        if gaps and options.metric == "cosine":
            raise ValueError("metric='cosine' cannot be used on rows with missing values")
        self.block = block = as_block(
            self.X, Reading(options.metric == "cosine", gaps, options.n_threads)
        )
        weights, self.weight_unit = check_weights(weights, block.n)
        self.weighed = None  # The rows that count, if some weigh nothing
        if weights is not None and not weights.all():
            if fault := block.first_fault():
                refuse_row(*fault)
            self.weighed = np.flatnonzero(weights)
            block, weights = block.subset(self.weighed), weights[self.weighed]
            block.spare, weights = 0, None if (weights == 1).all() else weights
        self.data = Dataset.of(block, weights, self.X.dtype == np.float32)

    def check_room(self, k: int) -> None:
        if k > self.X.shape[0]:
            raise ValueError(
                f"n_samples={self.X.shape[0]} should be >= n_clusters={k}: "
                "there are fewer rows than clusters"
            )

    def given_start(self, rng: np.random.Generator) -> Start | None:
        """A source of the user's own starting centres, if `init` is an array or a callable."""
        init, k, data = self.options.init, self.options.n_clusters, self.data

        def start() -> np.ndarray:
            centers = init
            if callable(init):
                X = (
                    self.X
                    if self.weighed is None
                    else (self.X.tocsr() if is_sparse(self.X) else self.X)[self.weighed]
                )
                centers = init(X, k, random_state=np.random.RandomState(rng.integers(2**32)))
            centers = as_centers(centers, "init", self.options.metric, data.d)
            if len(centers) != k:
                raise ValueError(f"init has {len(centers)} centres, but n_clusters is {k}")
            limit = float(np.finfo(np.float32).max) if data.single else 2.0**400
            scaled = centers.astype(np.float64) * data.reading.scale
            if np.abs(scaled).max() > limit:
                raise ValueError(
                    f"init contains {np.abs(centers).max():.3g}, which is out of all scale with X"
                )
            return data.rounded(scaled)

        return None if isinstance(init, str) else start

    def model(self, centers: np.ndarray) -> Model:
        unscaled = centers / self.data.reading.scale
        return Model(
            unscaled.astype(np.float32) if self.data.single else unscaled, self.options.metric
        )

    def inertia(self, cost: float) -> float:
        return cost / self.data.reading.scale * self.weight_unit / self.data.reading.scale

    def labels(self, stage: Stage) -> np.ndarray:
        """The label of every row at an assignment, numbered by rank."""
        (labels,) = self.data.shards.map(Shard.labels, stage.centers, stage.ranks)
        labels = stage.ranks.astype(np.int32).take(labels)
        if self.weighed is None:
            return labels
        model = self.model(stage.centers[stage.ranks.argsort()])
        model = dataclasses.replace(model, recipe={} if self.block.reading.gaps else None)
        everyone = model.predict(self.block.matrix, self.options.n_threads)
        everyone[self.weighed] = labels
        return everyone

    def result(self, stage: Stage, cost: float) -> Fit:
        assert stage.stop_reason
        model = self.model(stage.centers[stage.ranks.argsort()])
        return Fit(
            model, self.labels(stage), self.inertia(cost), stage.iteration, stage.stop_reason
        )


def fit(
    X: Any,
    options: Options,
    *,
    weights: Any = None,
    seed: Any = None,
    gaps: bool = False,
    progress: Progress | None = None,
    warning: type[Warning] = UserWarning,
) -> Fit:
    """Cluster the rows of `X`. With `gaps`, NaN is a value that was not observed."""
    problem, rng, k = Problem(X, options, weights, gaps), check_seed(seed), options.n_clusters
    problem.check_room(k)
    result = problem.result(*solve(problem.data, options, problem.given_start(rng), rng, progress))
    found = len(result.model.centers)
    if found < k and (options.empty != "drop" or result.inertia == 0):
        message = (
            f"{k} clusters were asked for, but there are only {found} distinct rows: found {found}"
        )
        warnings.warn(message, warning, stacklevel=3)
    return result


def steps(
    X: Any,
    n_clusters: int,
    *,
    sample_weight: Any = None,
    random_state: Any = None,
    gaps: bool = False,
    **options: Any,
) -> Iterator[Step]:
    """Yield the start, then each assignment and each move, of one run of plain Lloyd.

    Takes the arguments of `KMeans`. Clusters keep the numbers that they started with.
    """
    check_count("n_clusters", n_clusters)
    options["algorithm"] = "lloyd"
    problem = Problem(X, Options(n_clusters, **options), sample_weight, gaps)
    problem.check_room(n_clusters)
    return _steps(problem, check_seed(random_state))


def _steps(problem: Problem, rng: np.random.Generator) -> Iterator[Step]:
    data, options = problem.data, problem.options
    centers = first_centers(data, options, problem.given_start(rng), rng)
    yield Step(0, "start", problem.model(centers).centers, None, None)
    for stage in lloyd(data, centers, options, rng):
        if stage.phase == "assign":
            assigned, labels = stage, problem.labels(stage)
        elif len(stage.centers) < len(assigned.centers):
            # The last of the empty clusters were dropped, and the others close ranks.
            empty = np.setdiff1d(assigned.ranks, labels)
            dropped = empty[len(stage.centers) - len(assigned.centers) :]
            labels = labels - np.searchsorted(dropped, labels).astype(np.int32)
        counted = labels if problem.weighed is None else labels[problem.weighed]
        costs = data.whole.block.distances(stage.centers, counted)  # type: ignore[union-attr]
        cost = float((costs if data.weights is None else costs * data.weights).sum())
        centers = problem.model(stage.centers).centers
        yield Step(
            stage.iteration, stage.phase, centers, labels, problem.inertia(cost), stage.stop_reason
        )

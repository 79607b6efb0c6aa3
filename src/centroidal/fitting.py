"""A whole fit, from the user's values to a model and labels in the user's units."""

import dataclasses
import functools
import itertools
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from centroidal.blocks.block import Block, Reading
from centroidal.blocks.convert import as_block, is_sparse
from centroidal.blocks.shard import Shard
from centroidal.checks import check_matrix, check_seed, check_weights
from centroidal.engine.dataset import Dataset, by_block, refuse_faults, refuse_row
from centroidal.engine.lloyd import Stage, lloyd
from centroidal.engine.options import Options, check_count
from centroidal.engine.solve import Progress, Start, first_centers, solve
from centroidal.executors.chunked import Chunked, as_chunked
from centroidal.executors.memory import bincount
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
        return bincount(self.labels, len(self.model.centers))


class Step(NamedTuple):
    """Lloyd's algorithm at one moment. After a move, `inertia` is that of the same `labels`."""

    iteration: int
    phase: str  # "start", "assign" or "move"
    centers: np.ndarray
    labels: np.ndarray | None
    inertia: float | None
    stop_reason: str | None = None  # Set on the last step


def _reading(options: Options, gaps: bool) -> Reading:
    if gaps and options.metric == "cosine":
        raise ValueError("metric='cosine' cannot be used on rows with missing values")
    return Reading(options.metric == "cosine", gaps, options.n_threads)


class Problem:
    """Checked input, as the engine's data, and the way back to the user's units."""

    def __init__(self, X: Any, options: Options, weights: Any = None, gaps: bool = False) -> None:
        self.X, self.options = check_matrix(X), options
        self.block = block = as_block(self.X, _reading(options, gaps))
        self.n = block.n
        weights = self._weigh(weights)
        if self.weighed is not None:
            if fault := block.first_fault():
                refuse_row(*fault)
            block = block.subset(self.weighed)
            block.spare = 0
        self.data = Dataset.of(block, weights, self.X.dtype == np.float32)

    def _weigh(self, weights: Any) -> np.ndarray | None:
        """The weights of the rows that count. If some weigh nothing, `weighed` lists the rest."""
        weights, self.weight_unit = check_weights(weights, self.n)
        self.weighed = None if weights is None or weights.all() else np.flatnonzero(weights)
        if self.weighed is None:
            return weights
        weights = weights[self.weighed]
        return None if (weights == 1).all() else weights

    def _counted_rows(self) -> Any:
        if self.weighed is None:
            return self.X
        return (self.X.tocsr() if is_sparse(self.X) else self.X)[self.weighed]

    def check_room(self, k: int) -> None:
        if k > self.n:
            raise ValueError(
                f"n_samples={self.n} should be >= n_clusters={k}: "
                "there are fewer rows than clusters"
            )

    def given_start(self, rng: np.random.Generator) -> Start | None:
        """A source of the user's own starting centres, if `init` is an array or a callable."""
        init, k, data = self.options.init, self.options.n_clusters, self.data

        def start() -> np.ndarray:
            centers = init
            if callable(init):
                state = np.random.RandomState(rng.integers(2**32))
                centers = init(self._counted_rows(), k, random_state=state)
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
        (labels,) = self.data.shards.map(Shard.ranked_labels, stage.centers, stage.ranks)
        if self.weighed is None:
            return labels
        everyone = self._predict(stage, self.block.matrix)
        everyone[self.weighed] = labels
        return everyone

    def _predict(self, stage: Stage, X: Any) -> np.ndarray:
        model = self.model(stage.centers[stage.ranks.argsort()])
        model = dataclasses.replace(model, recipe={} if self.data.reading.gaps else None)
        return model.predict(X, self.options.n_threads)

    def result(self, stage: Stage, cost: float) -> Fit:
        assert stage.stop_reason
        model = self.model(stage.centers[stage.ranks.argsort()])
        return Fit(
            model, self.labels(stage), self.inertia(cost), stage.iteration, stage.stop_reason
        )


class ChunkedProblem(Problem):
    """The same for rows on disk or in Dask. Their labels are mapped from a file, or lazy."""

    def __init__(self, X: Any, rows: Chunked, options: Options, weights: Any, gaps: bool) -> None:
        self.X, self.options = X, options
        blocks = rows.blocks(_reading(options, gaps))
        *starts, self.n = 0, *itertools.accumulate(blocks.map(_length))
        if not self.n:
            check_matrix(np.empty((0, rows.width)))
        weights = self._weigh(weights)
        if self.weighed is not None:
            refuse_faults(blocks, starts)
            blocks = blocks.derive(_only, each=by_block(self.weighed, starts))
        self.data = Dataset(blocks, weights, rows.dtype == np.float32)

    def _counted_rows(self) -> Any:
        return self.X

    def labels(self, stage: Stage) -> np.ndarray:
        return self._predict(stage, self.X)


def _length(block: Block) -> int:
    return block.n


def _only(block: Block, indices: np.ndarray) -> Block:
    """These rows, kept where the block keeps what grows with its rows."""
    matrix = block.reading.allocate((len(indices), block.d), block.matrix.dtype)
    return as_block(block.matrix.take(indices, axis=0, out=matrix), block.reading)


def pose(X: Any, options: Options, weights: Any = None, gaps: bool = False) -> Problem:
    """The problem of clustering `X` where it is. `Problem` itself brings any rows into memory."""
    if rows := as_chunked(X):
        return ChunkedProblem(X, rows, options, weights, gaps)
    return Problem(X, options, weights, gaps)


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
    problem, rng, k = pose(X, options, weights, gaps), check_seed(seed), options.n_clusters
    problem.check_room(k)
    result = problem.result(*solve(problem.data, options, problem.given_start(rng), rng, progress))
    if options.empty != "drop" or result.inertia == 0:
        warn_if_short(len(result.model.centers), k, warning)
    return result


def warn_if_short(found: int, k: int, warning: type[Warning]) -> None:
    if found < k:
        message = (
            f"{k} clusters were asked for, but there are only {found} distinct rows: found {found}"
        )
        warnings.warn(message, warning, stacklevel=4)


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

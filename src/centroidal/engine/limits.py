"""Limits on the clusters' sizes: their checks, their starting centres and their assigner."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from centroidal.blocks.block import Block
from centroidal.engine.dataset import Dataset
from centroidal.engine.lloyd import Clusters, in_order
from centroidal.engine.options import Options
from centroidal.engine.transport import Transport
from centroidal.kernels.sums import COUNT, MASS, SHIFT

_COSTS_PER_CHUNK = 1 << 18
_LOOSE_PASSES = 30
_PATIENCE, _STALLED = 4, 1e-4  # They end once this many have saved under this share of the cost.
_OVERSHOOT = 1.9  # From 2 on, a move would no longer lower the cost.


class Limits(NamedTuple):
    """The fewest and the most rows of each cluster."""

    lower: np.ndarray
    upper: np.ndarray

    @property
    def uniform(self) -> bool:
        return not (np.ptp(self.lower) or np.ptp(self.upper))

    def allow(self, sizes: np.ndarray) -> bool:
        k = len(sizes)
        return bool(((self.lower[:k] <= sizes) & (sizes <= self.upper[:k])).all())


def check_limits(data: Dataset, options: Options) -> Limits | None:
    """The limits that `options` set, if any. Raises `ValueError` if they cannot be met."""
    if not options.is_limited:
        return None
    if options.empty == "drop":
        raise ValueError("empty='drop' cannot be used with min_size or max_size")
    if not data.whole:
        raise ValueError("min_size and max_size need all the rows in memory")
    n, k = data.n, options.n_clusters
    lower = _counts("min_size", options.min_size, k, least=0, default=0)
    upper = _counts("max_size", options.max_size, k, least=1, default=max(n, *lower))
    for cluster, (low, high) in enumerate(zip(lower, upper, strict=True)):
        if low > high:
            raise ValueError(f"min_size is above max_size for cluster {cluster}: {low} > {high}")
    lower = [max(low, 1) for low in lower]  # No cluster is returned empty.
    if sum(lower) > n:
        raise ValueError(
            f"min_size cannot be met: {k} clusters need at least "
            f"{sum(lower)} rows, and there are {n}"
        )
    if sum(upper) < n:
        raise ValueError(
            f"max_size cannot be met: {k} clusters hold at most "
            f"{sum(upper)} rows, and there are {n}"
        )
    return Limits(np.array(lower), np.array([min(high, n) for high in upper]))


def _counts(name: str, value: Any, k: int, least: int, default: int) -> list[int]:
    if value is None:
        return [default] * k
    counts = np.asarray(value, object).tolist() if np.ndim(value) else [value] * k
    if len(counts) != k:
        raise ValueError(
            f"{name} must be one count, or one for each of the {k} clusters; got {len(counts)}"
        )
    for count in counts:
        if isinstance(count, bool) or not isinstance(count, int | np.integer) or count < least:
            raise ValueError(f"{name} must be a whole number, {least} or more; got {count!r}")
    return [int(count) for count in counts]


class LimitedAssigner:
    """Labels the rows at the least weighted cost that keeps every size within its limits."""

    def __init__(self, block: Block, weights: np.ndarray, limits: Limits) -> None:
        self.block, self.weights, self.limits = block, weights, limits
        self._serial = copy.copy(block)  # Threads take a chunk each.
        self._serial.reading = block.reading._replace(n_threads=1)
        # No fewer rows than columns, so that preparing the centres is not most of the work.
        chunk = max(_COSTS_PER_CHUNK // max(len(limits.lower), 32), block.d)
        self.transport = Transport(block.n, *limits, chunk, block.reading.n_threads)
        self.surcharges: np.ndarray | None = None  # For each cluster, on the costs of its own rows

    def assign(self, centers: np.ndarray, ranks: np.ndarray, labels: np.ndarray) -> None:
        def costs(rows: np.ndarray) -> np.ndarray:
            table = self._serial.subset(rows).pairwise(centers)
            if self.surcharges is not None:
                table[np.arange(len(rows)), labels[rows]] *= self.surcharges[labels[rows]]
            return table * self.weights[rows, None] if len(self.weights) else table

        if self.surcharges is None:
            # Limits that do not bind leave the labels exactly those of `predict`.
            self.block.assigner().assign(centers, ranks, labels)
            if self.limits.allow(np.bincount(labels, minlength=len(centers))):
                return
        labels[:] = self.transport.solve(costs)


def start_within_limits(
    data: Dataset, options: Options, start: Callable[[], np.ndarray]
) -> np.ndarray:
    """Get centres from `start`, free of limits. From then on, `data` is assigned within them."""
    limits, shard = check_limits(data, options), data.whole
    if not (limits and shard):
        return start()
    shard.assigner = shard.block.assigner()
    centers = start().copy()  # A new array, for which the shard holds no labels
    sizes = np.bincount(shard.block.nearest(centers), minlength=len(centers))
    if len(centers) < options.n_clusters and limits.uniform and limits.allow(sizes):
        return centers
    while len(centers) < options.n_clusters:  # Too few rows differ: equal ones must be parted.
        largest = sizes.argmax()
        centers = np.vstack([centers, centers[largest]])
        sizes = np.append(sizes, min(sizes[largest] // 2, limits.upper.max()))
        sizes[largest] -= sizes[-1]
    if not (options.start_is_given or limits.uniform):  # The largest gets the largest limits.
        places = np.argsort(limits.lower + limits.upper, kind="stable").argsort()
        order = sizes.argsort(kind="stable")[places]
        centers, sizes = centers[order], sizes[order]
    shard.assigner = assigner = LimitedAssigner(shard.block, shard.weights, limits)
    if options.searches and not limits.allow(sizes):
        return _loosen(data, assigner, centers, min(options.max_iter, _LOOSE_PASSES))
    return centers


def _loosen(
    data: Dataset, assigner: LimitedAssigner, centers: np.ndarray, passes: int
) -> np.ndarray:
    """Search for a better optimum under the limits, by passes that do not settle easily.

    Centres overshoot their means, and each row discounts its own pull on its centre, as in
    Hartigan's method.
    """
    k, costs = len(centers), []
    for done in range(passes):
        tally, clusters = data.tally(centers, in_order(k)), Clusters(data, k)
        means = clusters.means(centers, tally)
        saved = (clusters.facts[MASS] * clusters.facts[SHIFT]).sum()
        costs.append(data.costs(centers, in_order(k)).sum() - saved)
        if done >= _PATIENCE and costs[-1] >= costs[-1 - _PATIENCE] * (1 - _STALLED):
            break
        sizes = tally.books[:, :, COUNT].sum(axis=0)
        assigner.surcharges = (sizes + 1) / np.maximum(sizes - 1, 1)
        centers = centers + _OVERSHOOT * (means - centers) if done else means
    assigner.surcharges = None
    return means

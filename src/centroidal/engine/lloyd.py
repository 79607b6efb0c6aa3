"""Lloyd's algorithm: the one loop that every fit runs."""

import collections
import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from centroidal.blocks import threads
from centroidal.blocks.shard import Tally
from centroidal.engine.dataset import Dataset
from centroidal.engine.options import Options
from centroidal.kernels.sums import MASS, SHIFT, move_centers


class Stage(NamedTuple):
    iteration: int
    phase: str  # "assign" or "move"
    centers: np.ndarray
    ranks: np.ndarray  # Each cluster's number in the result. The lowest wins a tie.
    stop_reason: str | None = None  # Set on the final assignment


class Clusters:
    """What the loop knows of each cluster from one pass to the next."""

    def __init__(self, data: Dataset, k: int) -> None:
        self.data = data
        self.marks, self.facts = np.zeros(k, np.int64), np.zeros((2, k))
        self.cost_ceilings: np.ndarray | None = None
        self.changed = self.moved = self.empty = 0

    def means(self, centers: np.ndarray, tally: Tally) -> np.ndarray:
        """Each cluster's mean, or its centre if it is empty."""
        data, means = self.data, np.empty_like(centers)
        args = (
            data.grid,
            tally.books,
            data.reading.cosine,
            data.single,
            centers,
            self.marks,
            means,
            self.facts,
        )
        counts = threads.run(
            data.reading.n_threads, len(centers), tally.books.size / 2, move_centers, *args
        )
        self.changed, self.moved, self.empty = (
            counts[0] if len(counts) == 1 else np.sum(counts, axis=0)
        )
        return means

    def at_rest(self, centers: np.ndarray, ranks: np.ndarray, tally: Tally, tol: float) -> bool:
        """Whether every squared shift is within `tol` of its cluster's mean column variance."""
        if not self.moved or not tol:
            return not self.moved
        # A cluster's cost about its old centre is its variance plus its shift, times its mass.
        needed = self.facts[MASS] * self.facts[SHIFT] * (self.data.d / tol + 1)
        if self.cost_ceilings is not None:
            # Only rows that join can raise a cost, so most passes need not measure it.
            self.cost_ceilings += tally.joined.sum(axis=0)[: len(centers)]
            if (needed > self.cost_ceilings * 1.001).any():
                return False
        self.cost_ceilings = self.data.costs(centers, ranks)
        return bool((needed <= self.cost_ceilings).all())

    def refill(
        self,
        centers: np.ndarray,
        ranks: np.ndarray,
        moved: np.ndarray,
        how: str,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Place each empty cluster on a row, or drop it. Returns the centres and their ranks."""
        empty = np.flatnonzero(self.facts[MASS] == 0)
        if how != "drop":
            seed = int(rng.integers(2**63)) if how == "random" else None
            rows, moved = self.data.strays(centers, ranks, moved, len(empty), seed), moved.copy()
            moved[empty[: len(rows)]] = rows
            empty = empty[len(rows) :]
        self.cost_ceilings = None
        if not len(empty):
            return moved, ranks
        self.marks, self.facts = (
            np.delete(self.marks, empty),
            np.delete(self.facts, empty, 1).copy(),
        )
        return np.delete(moved, empty, axis=0), _ranks(np.delete(ranks, empty))


@functools.lru_cache(8)
def in_order(k: int) -> np.ndarray:
    """Ranks that follow the centres' order. One array, so that a shard knows it has seen them."""
    return np.arange(k)


def _ranks(keys: np.ndarray) -> np.ndarray:
    return keys.argsort(kind="stable").argsort()


def lloyd(
    data: Dataset,
    centers: np.ndarray,
    options: Options,
    rng: np.random.Generator,
    renumber: bool = False,
) -> Iterator[Stage]:
    """Yield each assignment and each move. The last is an assignment with no empty cluster.

    With `renumber`, its ranks order the clusters by falling weight.
    """
    clusters, ranks = Clusters(data, len(centers)), in_order(len(centers))
    stop_reason = "max_iter"
    for iteration in range(1, options.max_iter + 1):
        tally = data.tally(centers, ranks, clusters.cost_ceilings is not None)
        moved = clusters.means(centers, tally)
        if not clusters.changed and not clusters.empty:
            stop_reason = "labels_unchanged"
            break
        yield Stage(iteration, "assign", centers, ranks)

        at_rest = not clusters.empty and clusters.at_rest(centers, ranks, tally, options.tol)
        if clusters.empty:
            moved, ranks = clusters.refill(centers, ranks, moved, options.empty, rng)
        centers = moved
        yield Stage(iteration, "move", centers, ranks)
        if at_rest:
            stop_reason = "centers_unchanged"
            break

    if renumber:
        ranks = _ranks(-clusters.facts[MASS])
    yield conclude(
        data, Stage(iteration, "assign", centers, ranks, stop_reason), options.empty, rng
    )


def conclude(data: Dataset, stage: Stage, how: str, rng: np.random.Generator) -> Stage:
    """The final assignment, repeated until it leaves no cluster empty."""
    centers, ranks = stage.centers, stage.ranks
    while not (masses := data.masses(centers, ranks)).all():
        clusters = Clusters(data, len(centers))
        clusters.facts[MASS] = masses
        centers, ranks = clusters.refill(centers, ranks, centers, how, rng)
    return Stage(stage.iteration, "assign", centers, ranks, stage.stop_reason)


def converge(
    data: Dataset,
    centers: np.ndarray,
    options: Options,
    rng: np.random.Generator,
    renumber: bool = False,
) -> Stage:
    return collections.deque(lloyd(data, centers, options, rng, renumber), maxlen=1)[0]

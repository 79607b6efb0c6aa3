"""The search for a better optimum than Lloyd's: which method, on how many rows, for how long."""

import math
from typing import NamedTuple

import numpy as np

from centroidal.blocks.dense import DenseBlock
from centroidal.engine import seeding
from centroidal.engine.breathing import breathe
from centroidal.engine.dataset import Dataset
from centroidal.engine.groups import search_in_groups
from centroidal.engine.lloyd import converge, in_order
from centroidal.engine.options import Options
from centroidal.engine.partition import is_diffuse, partition_search
from centroidal.engine.sampling import fit_on_sample, is_small, summary
from centroidal.engine.swaps import swap_search
from centroidal.executors.memory import budget


class Plan(NamedTuple):
    """An effort, in counted work."""

    wide_rows: int  # The sample's rows for each centre, if the data is wide
    narrow_rows: int  # and if it is narrow,
    cells: int  # and the cells for each centre that those are summed up in.
    swap_work: float  # A multiple of the usual
    breaths: int
    passes: int  # After each change
    finishes: bool  # Whether Lloyd's loop then runs to its end on all rows


PLANS = {
    "fast": Plan(256, 256, 8, 0.1, 1, 2, False),
    "balanced": Plan(256, 1024, 32, 1, 5, 3, True),
    "thorough": Plan(1024, 4096, 64, 12, 12, 10, True),
}
_SWAP_ROOM = 3 * 2**17  # Swaps need their rows in cache: rows times (columns + 10) up to this.
_MOST_UNDIVIDED = 2048  # More centres than this start from a division of the rows into groups.


def search(
    data: Dataset, options: Options, start: np.ndarray | None, rng: np.random.Generator
) -> np.ndarray:
    """Good centres for Lloyd's loop to finish from. `start` replaces the search's own seeding."""
    k, plan = int(options.n_clusters), PLANS[options.effort]

    def fit(few: Dataset) -> np.ndarray:
        if start is None and k > _MOST_UNDIVIDED:
            centers, masses = search_in_groups(few, k, plan.breaths, plan.passes, rng)
            centers = seeding.complete(few, _heaviest_first(centers, masses), k)
            if plan.finishes:
                return breathe(few, centers, plan.breaths // 5, plan.passes, rng)
            return centers
        seeds = seeding.rough_seeds(few, k, rng) if start is None else start
        centers = _improve(few, seeds, plan, rng)
        return centers if few is data else _heaviest_first(centers, _masses(few, centers))

    return seeding.complete(data, fit_on_sample(data, _sample_size(data, k, plan), fit, rng), k)


def passes_after(data: Dataset, options: Options) -> int:
    """The most passes over all rows that Lloyd's loop may make after the search."""
    k, plan = int(options.n_clusters), PLANS[options.effort]
    if plan.finishes or data.n * data.d <= 2**18:
        return options.max_iter
    has_bounds = is_small(data, _sample_size(data, k, plan)) and k <= _MOST_UNDIVIDED
    return min(options.max_iter, 2 * plan.passes) if has_bounds else 0


def _masses(data: Dataset, centers: np.ndarray) -> np.ndarray:
    return data.masses(centers, in_order(len(centers)))


def _heaviest_first(centers: np.ndarray, masses: np.ndarray) -> np.ndarray:
    return centers[(-masses).argsort(kind="stable")]


def _is_narrow(data: Dataset, k: int) -> bool:
    """Whether a few cells for each centre give a fair picture of the rows, and fit in cache."""
    return data.d <= 24 and 64 * k * (data.d + 10) <= _SWAP_ROOM


def _sample_size(data: Dataset, k: int, plan: Plan) -> int:
    size = (plan.narrow_rows if _is_narrow(data, k) else plan.wide_rows) * max(k, 32)
    shard = data.whole
    if shard is None:  # All the rows may not fit in memory, but the sample must.
        return min(size, max(budget() // (16 * data.d + 128), 16 * k))
    if not isinstance(shard.block, DenseBlock):
        return 4 * size  # A sparse row says little about its centre.
    if not shard.block.spare and size * data.d > 4 * data.n:
        return data.n  # The rows are a copy already, which leaves no room for another.
    return size


def _improve(
    data: Dataset, centers: np.ndarray, plan: Plan, rng: np.random.Generator
) -> np.ndarray:
    assert data.whole
    k, dense = len(centers), isinstance(data.whole.block, DenseBlock)
    if is_diffuse(data, centers):
        return partition_search(data, centers, max(plan.breaths // 3, 1), plan.passes, rng)
    if dense and k > 1 and _is_narrow(data, k) and data.n > 3 * (cells := plan.cells * max(k, 32)):
        centers = _improve(summary(data, cells, centers, rng), centers, plan, rng)
        return converge(data, centers, Options(max_iter=5 * plan.passes), rng).centers
    room = data.n * (data.d + 10)
    swaps = dense and 1 < k < data.n and room <= _SWAP_ROOM
    if not swaps or room * k > 2**21:  # Then swaps are too slow to mend many faults one by one.
        centers = breathe(data, centers, plan.breaths * (k > 1), plan.passes, rng)
    if swaps:
        centers = swap_search(data, centers, plan.swap_work * (k + 8) * 800 * math.sqrt(room), rng)
    return centers

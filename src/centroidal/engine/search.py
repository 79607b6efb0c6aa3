"""The search for a better optimum than Lloyd's: which method, on how many rows, for how long."""

import math
from typing import NamedTuple

import numpy as np

from centroidal.blocks.dense import DenseBlock
from centroidal.engine import seeding
from centroidal.engine.breathing import breathe
from centroidal.engine.dataset import Dataset
from centroidal.engine.options import Options
from centroidal.engine.sampling import fit_on_sample
from centroidal.engine.swaps import swap_search


class Plan(NamedTuple):
    """An effort, in counted work."""

    rows_each: int  # The sample's rows for each centre
    swap_work: float  # A multiple of the usual
    breaths: int
    passes: int  # After each change
    most_undivided: int  # More centres than this start from a split of the data into groups.


PLANS = {
    "fast": Plan(64, 0.1, 2, 2, 1024),
    "balanced": Plan(256, 1, 5, 3, 2048),
    "thorough": Plan(1024, 12, 12, 10, 2048),
}
_SWAP_ROOM = 2**18  # A sample for swaps stays in cache: its rows times (columns + 10) fit this.


def search(
    data: Dataset, options: Options, start: np.ndarray | None, rng: np.random.Generator
) -> np.ndarray:
    """Good centres for Lloyd's loop to finish from. `start` replaces the search's own seeding."""
    k, plan = int(options.n_clusters), PLANS[options.effort]
    if k == 1:
        return data.take(np.arange(1))
    size = _sample_size(data, k, plan)
    centers = fit_on_sample(
        data, size, lambda few: _search_in_memory(few, k, plan, start, rng), rng
    )
    return seeding.complete(data, centers, k)


def _sample_size(data: Dataset, k: int, plan: Plan) -> int:
    size, most_for_swaps = plan.rows_each * max(k, 32), _SWAP_ROOM // (data.d + 10)
    if data.d <= 32 and most_for_swaps >= 48 * k:
        return min(size // 2, most_for_swaps)
    shard = data.whole
    if shard and not shard.block.spare and size * data.d > 4 * data.n:
        return data.n  # The rows are a copy already, which leaves no room for another.
    return size


def _search_in_memory(
    data: Dataset, k: int, plan: Plan, centers: np.ndarray | None, rng: np.random.Generator
) -> np.ndarray:
    assert data.whole
    if centers is None:
        centers = seeding.seed_on_sample(data, k, 8, 2, rng)
    if len(centers) < 2:
        return centers
    room = data.n * (data.d + 10)
    if isinstance(data.whole.block, DenseBlock) and room <= 1.5 * _SWAP_ROOM:
        work = plan.swap_work * (k + 8) * 800 * math.sqrt(room)
        return swap_search(data, centers, work, rng)
    return breathe(data, centers, plan.breaths, plan.passes, rng)

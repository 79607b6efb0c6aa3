"""Starting centres. Each function returns fewer than k only if there are no more distinct rows."""

import math

import numpy as np

from centroidal.blocks.shard import Shard, first_sightings
from centroidal.engine.dataset import Dataset
from centroidal.engine.sampling import sample
from centroidal.kernels.seeding import choose_greedily


def random_rows(data: Dataset, k: int, rng: np.random.Generator) -> np.ndarray:
    """Distinct rows, drawn in proportion to weight."""
    known: set[bytes] = set()
    rows = data.take(data.draw(k, rng))
    centers = rows[first_sightings(rows, known)]
    for _ in range(4):
        if len(centers) < k:
            rows = data.take(data.draw(k + 8, rng))
            centers = np.concatenate([centers, rows[first_sightings(rows, known)]])[:k]
    return complete(data, centers, k, int(rng.integers(2**63))) if len(centers) < k else centers


def complete(data: Dataset, centers: np.ndarray, k: int, seed: int | None = None) -> np.ndarray:
    """Add rows that lie on no centre, to make up for draws that kept meeting duplicates."""
    if len(centers) == k:
        return centers
    rows = data.strays(centers, np.arange(len(centers)), centers, k - len(centers), seed)
    return np.concatenate([centers, rows])


def greedy_plus_plus(data: Dataset, k: int, rng: np.random.Generator) -> np.ndarray:
    """Greedy k-means++, on a sample if the data is large."""
    size = max(16 * k, min(2**14, 2**22 // data.d))
    few = (
        data
        if data.whole and data.n <= size
        else sample(data, size, random_rows(data, min(k, 64), rng), rng)
    )
    return complete(data, plus_plus(few, k, 2 + int(math.log(k)), rng), k)


def plus_plus(data: Dataset, k: int, trials: int, rng: np.random.Generator) -> np.ndarray:
    """Arthur and Vassilvitskii's seeding on data in memory, keeping the best of `trials` each time.

    Candidates are measured in batches, so the rows are read far fewer than k times.
    """
    shard: Shard = data.whole  # type: ignore[assignment]
    weights = np.ones(data.n) if data.weights is None else data.weights
    chosen, count = np.empty(k, np.int64), 1
    chosen[:1] = data.draw(1, rng)
    nearest = shard.block.distances_from(chosen[:1])[0]
    largest_batch = max(2 * trials, min(2**20 // data.n, 2**22 // data.d))
    while count < k and (running := np.cumsum(nearest * weights))[-1] > 0:
        # The more centres there are, the less each one changes the odds of the next.
        batch = min(largest_batch, trials * min(count + 1, k - count) + trials // 2)
        draws = rng.random((2, batch))
        candidates = np.searchsorted(running, (1 - draws[0]) * running[-1])
        distances, bars = shard.block.distances_from(candidates), draws[1] * nearest[candidates]
        count += choose_greedily(
            distances, candidates, bars, weights, trials, nearest, chosen[count:]
        )
    centers = data.take(chosen[:count])
    return centers[first_sightings(centers, set())]

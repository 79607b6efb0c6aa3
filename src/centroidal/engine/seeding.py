"""Starting centres. Each function returns fewer than k only if there are no more distinct rows."""

import math

import numpy as np

from centroidal.blocks.shard import first_sightings
from centroidal.engine.dataset import Dataset
from centroidal.engine.lloyd import in_order
from centroidal.engine.sampling import fit_on_sample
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
    rows = data.strays(centers, in_order(len(centers)), centers, k - len(centers), seed)
    return np.concatenate([centers, rows])


def greedy_plus_plus(data: Dataset, k: int, rng: np.random.Generator) -> np.ndarray:
    """Greedy k-means++, on a sample if the data is large."""
    return complete(data, _seed_on_sample(data, k, 16, 2 + int(math.log(k)), rng), k)


def rough_seeds(data: Dataset, k: int, rng: np.random.Generator) -> np.ndarray:
    """Quick ones, for a search to mend."""
    return _seed_on_sample(data, k, 8, 2, rng)


def _seed_on_sample(
    data: Dataset, k: int, rows_each: int, trials: int, rng: np.random.Generator
) -> np.ndarray:
    # A sample takes five times the room of float32 rows, with the forms that measuring needs.
    size = max(min(rows_each * k, max(data.n // 8, 2 * k)), min(2**12, 2**17 // data.d))
    return fit_on_sample(data, size, lambda few: plus_plus(few, k, trials, rng), rng)


def plus_plus(data: Dataset, k: int, trials: int, rng: np.random.Generator) -> np.ndarray:
    """Arthur and Vassilvitskii's seeding on data in memory, keeping the best of `trials` each time.

    Candidates are measured in batches, so the rows are read far fewer than k times.
    """
    assert data.whole
    measure = data.whole.block.distances_from
    weights = np.ones(data.n) if data.weights is None else data.weights
    chosen, count = np.empty(k, np.int64), 1
    chosen[:1] = data.draw(1, rng)
    nearest = measure(chosen[:1])[0]
    largest_batch = max(3 * trials, min(2**18 // data.n, 2**22 // data.d))
    while count < k and (running := np.cumsum(nearest * weights))[-1] > 0:
        # The more centres there are, the less each one changes the odds of the next.
        batch = min(largest_batch, trials * min(count + 1, k - count) + trials // 2)
        draws = rng.random((2, batch))
        candidates = np.searchsorted(running, (1 - draws[0]) * running[-1])
        bars, rest = draws[1] * nearest[candidates], chosen[count:]
        count += choose_greedily(
            measure(candidates), candidates, bars, weights, trials, nearest, rest
        )
    centers = data.take(chosen[:count])
    return centers[first_sightings(centers, set())]

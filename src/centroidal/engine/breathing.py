"""The search for wide or sparse data, after Fritzke's breathing k-means.

A breath adds centres to the costliest clusters, settles, merges the cheapest pairs, and settles.
"""

from collections.abc import Callable

import numpy as np

from centroidal.blocks.block import Reading
from centroidal.blocks.convert import as_block
from centroidal.engine.dataset import Dataset
from centroidal.engine.lloyd import converge, in_order
from centroidal.engine.options import Options
from centroidal.kernels.seeding import pick_far_rows

_NUDGE = 0.1  # A new centre this near an old one halves its cluster, and is not left with one row.
_DEPTH = 0.25  # The centres that the first breath adds, as a share of all
_FADE = 0.7


def breathe(
    data: Dataset, centers: np.ndarray, breaths: int, passes: int, rng: np.random.Generator
) -> np.ndarray:
    """Improve the centres of data in memory. Each settling takes at most `passes`."""
    options, k = Options(max_iter=passes, tol=0), len(centers)
    best = converge(data, centers, options, rng)
    best_costs, depth = data.costs(best.centers, best.ranks), _DEPTH * k
    failures = 0
    for _ in range(breaths):
        costliest = (best_costs * rng.uniform(-1.3, -1, len(best_costs))).argsort()[
            : 1 + int(depth)
        ]
        stage = converge(data, split(data, best.centers, costliest, rng), options, rng)
        if len(stage.centers) > k:
            masses = data.masses(stage.centers, stage.ranks)
            stage = converge(data, merge(data, stage.centers, masses, k), options, rng)
        costs = data.costs(stage.centers, stage.ranks)
        if costs.sum() < best_costs.sum():
            best, best_costs = stage, costs
        elif (failures := failures + 1) > breaths // 3:
            break
        depth *= _FADE
    return best.centers


def split(
    data: Dataset, centers: np.ndarray, chosen: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Add a centre to each chosen cluster of data in memory, on the way to one of its far rows."""
    assert data.whole
    ranks = in_order(len(centers))
    labels, distances = data.whole.labels(centers, ranks), data.whole.distances(centers, ranks)
    far_rows = np.zeros(len(centers), np.int64)
    pick_far_rows(labels, distances, rng.random(256), np.zeros(len(centers)), far_rows)
    added = nudged(centers[chosen], data.take(far_rows[chosen]))
    return np.concatenate([centers, data.rounded(added)])


def nudged(centers: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return centers + _NUDGE * (rows - centers)


def merge(data: Dataset, centers: np.ndarray, masses: np.ndarray, k: int) -> np.ndarray:
    """Join the pairs of clusters whose union costs least, by Ward's formula, until k are left."""
    centers, masses = centers.copy(), masses.copy()
    while len(centers) > k:
        block = as_block(centers, Reading(n_threads=data.reading.n_threads))
        gone, kept = cheapest_pairs(block.distances_from, masses, len(centers) - k)
        masses[kept] += masses[gone]
        centers[kept] += (centers[gone] - centers[kept]) * (masses[gone] / masses[kept])[:, None]
        centers, masses = np.delete(centers, gone, axis=0), np.delete(masses, gone)
    return data.rounded(centers)


def cheapest_pairs(
    distances_from: Callable[[np.ndarray], np.ndarray], masses: np.ndarray, most: int
) -> np.ndarray:
    """Up to `most` pairs of clusters to join, as two lines, with no cluster in two pairs."""
    k = len(masses)
    partners, rises = np.empty(k, np.int64), np.empty(k)
    for some in np.array_split(np.arange(k), 1 + k * k // 2**18):
        table = distances_from(some)
        table /= np.add.outer(1 / masses[some], 1 / masses)
        table[np.arange(len(some)), some] = np.inf
        partners[some], rises[some] = table.argmin(axis=1), table.min(axis=1)
    joined: set[int] = set()
    pairs = []
    # Looking further down the list would join far clusters before a near one joins twice.
    order = rises.argsort(kind="stable")[:most]
    for pair in zip(order.tolist(), partners[order].tolist(), strict=True):
        if joined.isdisjoint(pair):
            joined.update(pair)
            pairs.append(pair)
    return np.array(pairs).T

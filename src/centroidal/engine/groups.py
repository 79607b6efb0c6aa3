"""The search for very many centres: about √k groups of rows, each searched by itself.

That takes √k times fewer distances, but a border between groups may cut through a cluster. So the
groups are then drawn again around the centres, and each row goes with its nearest centre.
"""

import math
from collections.abc import Iterator

import numpy as np

from centroidal.engine import seeding
from centroidal.engine.breathing import breathe
from centroidal.engine.dataset import Dataset
from centroidal.engine.lloyd import Stage, converge, in_order
from centroidal.engine.options import Options
from centroidal.engine.sampling import gathered

_MANY = 8192  # Past this, work within groups is cheap beside a pass over all the centres.


def search_in_groups(
    data: Dataset, k: int, breaths: int, passes: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Up to k centres for data in memory, and the mass that each has in its group."""
    # Some centres are held back for the farthest rows, whichever groups those are in.
    centers = _seed_in_groups(data, k - k // 8, passes, rng)
    for more_breaths in (0, 2) if k > _MANY else (0,):
        found, masses = [], []
        for group, start in _regroup(data, centers, k, rng):
            found.append(breathe(group, start, breaths + more_breaths, passes, rng))
            masses.append(group.masses(found[-1], in_order(len(found[-1]))))
        centers = np.concatenate(found)
    return centers, np.concatenate(masses)


def _seed_in_groups(data: Dataset, k: int, passes: int, rng: np.random.Generator) -> np.ndarray:
    labels, (_, _, middles, ranks, _) = _divide(data, math.isqrt(k), passes, rng)
    claims = np.sqrt(data.masses(middles, ranks)) * np.sqrt(data.costs(middles, ranks))
    quotas, options = _share_out(k, claims, np.bincount(labels)), Options(max_iter=passes, tol=0)
    centers = [
        converge(group, seeding.rough_seeds(group, quota, rng), options, rng).centers
        for group, quota in zip(_groups(data, labels), quotas.tolist(), strict=True)
    ]
    return np.concatenate(centers)


def _share_out(k: int, claims: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """One centre for each group, and the rest by its claim, up to one for each row."""
    for _ in range(10):  # What a full group cannot take goes to the others.
        claims = np.minimum(claims / (claims.sum() or 1) * (k - len(sizes)), sizes - 1)
    return np.minimum(1 + np.diff(np.round(claims.cumsum()), prepend=0).astype(int), sizes)


def _regroup(
    data: Dataset, centers: np.ndarray, k: int, rng: np.random.Generator
) -> Iterator[tuple[Dataset, np.ndarray]]:
    """Groups of neighbouring clusters: the rows of each, and its share of k centres."""
    assert data.whole
    cells, filled = gathered(data, centers)
    group_of_cell, _ = _divide(cells, math.isqrt(cells.n), 10, rng)
    ranks = in_order(len(centers))
    labels = group_of_cell[filled.cumsum() - 1][data.whole.labels(centers, ranks)]
    farthest = np.argsort(-data.whole.distances(centers, ranks), kind="stable")[: k - cells.n]
    quotas = np.bincount(np.append(group_of_cell, labels[farthest]))
    for number, group in enumerate(_groups(data, labels)):
        means = data.rounded(cells.take(np.flatnonzero(group_of_cell == number)))
        yield group, seeding.complete(group, means, int(quotas[number]))


def _divide(
    data: Dataset, count: int, passes: int, rng: np.random.Generator
) -> tuple[np.ndarray, Stage]:
    """Each row's group, and the assignment that made the groups."""
    assert data.whole
    seeds = seeding.random_rows(data, count, rng)  # k-means++ makes less even groups.
    stage = converge(data, seeds, Options(max_iter=passes, tol=0), rng)
    return data.whole.labels(stage.centers, stage.ranks), stage


def _groups(data: Dataset, labels: np.ndarray) -> Iterator[Dataset]:
    for rows in np.split(labels.argsort(kind="stable"), np.bincount(labels).cumsum()[:-1]):
        yield data.subset(rows, None if data.weights is None else data.weights[rows])

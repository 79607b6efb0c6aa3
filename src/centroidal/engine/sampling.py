"""A weighted sample that stands in for all the rows, small far clusters included."""

from collections.abc import Callable

import numpy as np

from centroidal.blocks.block import Block, Reading
from centroidal.blocks.convert import as_block, stack
from centroidal.blocks.shard import Shard
from centroidal.engine.dataset import Dataset
from centroidal.engine.lloyd import Clusters, in_order
from centroidal.kernels.sums import MASS

_SLAB = 2**15  # Rows whose odds are held at once


def _draw(
    shard: Shard,
    seed: int,
    anchors: np.ndarray,
    ranks: np.ndarray,
    per_cost: float,
    per_mass: np.ndarray,
) -> tuple[Block, np.ndarray]:
    labels, distances = shard.labels(anchors, ranks), shard.distances(anchors, ranks)
    rng, kept, weights = np.random.default_rng(seed), [], []
    for first in range(0, len(labels) + 1, _SLAB):
        rows = slice(first, first + _SLAB)
        odds = distances[rows] * per_cost + per_mass[labels[rows]]
        own = shard.weights[rows] if len(shard.weights) else np.ones(len(odds))
        drawn = np.flatnonzero(rng.random(len(odds), np.float32) < odds * own)
        kept.append(first + drawn)
        weights.append(np.maximum(1 / odds[drawn], own[drawn]))
    # Short weights keep the sample's sums to few limbs.
    mantissas, exponents = np.frexp(np.concatenate(weights))
    return shard.subset(np.concatenate(kept)), np.ldexp(np.round(256 * mantissas), exponents - 8)


def sample(data: Dataset, size: int, anchors: np.ndarray, rng: np.random.Generator) -> Dataset:
    """About `size` rows in memory, or the data itself if that is hardly more.

    A row's chance follows its sensitivity (Feldman and Langberg) under the rough centres `anchors`:
    half by its share of their cost, half by its share of its own cluster.
    """
    if is_small(data, size):
        return data
    ranks = in_order(len(anchors))
    masses = data.masses(anchors, ranks)
    cost = data.costs(anchors, ranks).sum()
    per_mass = size / 2 / np.count_nonzero(masses) / np.where(masses > 0, masses, 1)
    seeds = list(rng.integers(2**63, size=len(data.starts) - 1))
    drawn = data.shards.map(
        _draw, anchors, ranks, size / 2 / cost if cost else 0.0, per_mass, each=seeds
    )
    blocks, weights = zip(*drawn, strict=True)
    return data.part(stack(blocks), np.concatenate(weights))


def is_small(data: Dataset, size: int) -> bool:
    return data.whole is not None and data.n <= 1.5 * size


def _cost_beyond(shard: Shard, centers: np.ndarray, ranks: np.ndarray, reach: float) -> float:
    distances = shard.distances(centers, ranks)
    far = np.flatnonzero(distances > reach)
    return float((distances[far] * (shard.weights[far] if len(shard.weights) else 1)).sum())


def fit_on_sample(
    data: Dataset, size: int, fit: Callable[[Dataset], np.ndarray], rng: np.random.Generator
) -> np.ndarray:
    """Centres that `fit` finds on about `size` rows in memory.

    An even sample comes first. If the rows that lie far from its centres cost enough to deserve
    one of their own, it is fitted again on a sample that seeks those rows out, and again if even
    that one leaves out far rows with a tenth of the cost.
    """
    if is_small(data, size):
        return fit(data)
    size = min(size, data.n)
    few = data.subset(data.rows_at((np.arange(size) + rng.random(size)) / size), None)
    centers = fit(few)
    (distances,) = few.shards.map(Shard.distances, centers, in_order(len(centers)))
    reach = 4 * np.partition(distances, size * 99 // 100)[size * 99 // 100]
    del few, distances

    def far_cost(rows: Dataset) -> float:
        return sum(rows.shards.map(_cost_beyond, centers, in_order(len(centers)), reach))

    foreseen = 0.0
    for share in 0.1 / len(centers), 0.1, 0.1:
        unseen = far_cost(data) - foreseen
        if unseen <= 0 or unseen <= share * data.costs(centers, in_order(len(centers))).sum():
            break
        centers = fit(few := sample(data, size, centers, rng))
        foreseen = far_cost(few)
        del few
    return centers


def summary(data: Dataset, size: int, anchors: np.ndarray, rng: np.random.Generator) -> Dataset:
    """The rows gathered into about `size` cells, each a weighted row at its mean.

    With few columns, that misjudges a clustering far less than a sample of the same size.
    """
    sites = sample(data, size, anchors, rng)
    return gathered(data, sites.take(np.arange(sites.n)))[0]


def gathered(data: Dataset, centers: np.ndarray) -> tuple[Dataset, np.ndarray]:
    """Each centre's rows as one weighted row at their mean, and which centres have rows."""
    cells = Clusters(data, len(centers))
    means = cells.means(centers, data.tally(centers, in_order(len(centers))))
    filled = cells.facts[MASS] > 0
    block = as_block(means[filled], Reading(n_threads=data.reading.n_threads))
    return data.part(block, cells.facts[MASS, filled]), filled

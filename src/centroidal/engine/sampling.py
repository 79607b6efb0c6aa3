"""A weighted sample that stands in for all the rows, small far clusters included."""

import numpy as np

from centroidal.blocks.block import Block
from centroidal.blocks.convert import stack
from centroidal.blocks.shard import Shard
from centroidal.engine.dataset import Dataset


def _draw(
    shard: Shard,
    seed: int,
    anchors: np.ndarray,
    ranks: np.ndarray,
    per_cost: float,
    per_mass: np.ndarray,
) -> tuple[Block, np.ndarray]:
    labels = shard.labels(anchors, ranks)
    odds = shard.block.distances(anchors, labels)
    odds *= per_cost
    odds += per_mass[labels]
    if len(shard.weights):
        odds *= shard.weights
    kept = np.flatnonzero(np.random.default_rng(seed).random(len(odds), np.float32) < odds)
    weights = (shard.weights[kept] if len(shard.weights) else 1) / np.minimum(odds[kept], 1)
    # Short weights keep the sample's sums to few limbs.
    return shard.block.subset(kept), weights.astype(np.float32).astype(np.float64)


def _masses(shard: Shard, anchors: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    weights = shard.weights if len(shard.weights) else None
    return np.bincount(shard.labels(anchors, ranks), weights, len(anchors))


def sample(data: Dataset, size: int, anchors: np.ndarray, rng: np.random.Generator) -> Dataset:
    """About `size` rows in memory, or the data itself if that is hardly more.

    A row's chance follows its sensitivity (Feldman and Langberg) under the rough centres `anchors`:
    half by its share of their cost, half by its share of its own cluster.
    """
    if data.whole and data.n <= 1.5 * size:
        return data
    ranks = np.arange(len(anchors))
    masses = np.sum(list(data.shards.map(_masses, anchors, ranks)), axis=0)
    cost = data.costs(anchors, ranks).sum()
    per_mass = size / 2 / np.count_nonzero(masses) / np.where(masses > 0, masses, 1)
    seeds = list(rng.integers(2**63, size=len(data.starts) - 1))
    drawn = data.shards.map(
        _draw, anchors, ranks, size / 2 / cost if cost else 0.0, per_mass, each=seeds
    )
    blocks, weights = zip(*drawn, strict=True)
    return Dataset.of(stack(blocks), np.concatenate(weights), data.single)

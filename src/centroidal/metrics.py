"""How good a clustering is, by Euclidean distance. Labels may be any values that can be sorted."""

import functools
import itertools
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from centroidal.blocks.block import Block, Reading
from centroidal.blocks.convert import as_block
from centroidal.checks import check_matrix, check_seed
from centroidal.engine.dataset import Dataset
from centroidal.engine.lloyd import Clusters
from centroidal.engine.options import check_count

__all__ = [
    "Cluster",
    "calinski_harabasz",
    "davies_bouldin",
    "describe_clusters",
    "silhouette",
    "silhouette_samples",
]

_TILE = 2**19  # Distances held at once
_BATCH = 256  # Rows on the short side of a tile


class Cluster(NamedTuple):
    label: Any
    size: int
    center: np.ndarray
    spread: float  # The root mean square of its rows' distances to the centre
    nearest: Any  # The label of the nearest other centre; None if there is none.
    nearest_distance: float


def silhouette(
    X: Any, labels: Any, *, sample_size: int | None = None, random_state: Any = None
) -> float:
    """The mean of `silhouette_samples`: exact, or among `sample_size` random rows."""
    check_count("sample_size", sample_size, None)
    split = _Split(X, labels)
    rows = np.arange(split.block.n)
    if sample_size is not None and sample_size < len(rows):
        rows = check_seed(random_state).choice(rows, sample_size, replace=False)
    return float(_silhouettes(split, rows).mean())


def silhouette_samples(X: Any, labels: Any) -> np.ndarray:
    """For each row, from -1 to 1: how much nearer it is to its own cluster than to the next.

    This is Rousseeuw's measure. It takes time in the square of the rows, but little memory.
    """
    split = _Split(X, labels)
    return _silhouettes(split, np.arange(split.block.n))


def calinski_harabasz(X: Any, labels: Any) -> float:
    """The variance between clusters over that within them. Higher is better."""
    split = _Split(X, labels)
    n, k = split.block.n, len(split.sizes)
    _check_scorable(n, k)
    offsets = split.means - split.means[0]  # So that a far origin cancels before it is summed.
    offsets -= np.average(offsets, axis=0, weights=split.sizes)
    between, within = (split.sizes * (offsets**2).sum(axis=1)).sum(), split.squares.sum()
    return variance_ratio(between, within, n, k) if within else 1.0  # As in scikit-learn


def davies_bouldin(X: Any, labels: Any) -> float:
    """The mean over clusters of their worst ratio of spread to separation. Lower is better."""
    split = _Split(X, labels)
    _check_scorable(split.block.n, len(split.sizes))
    spreads = np.bincount(split.codes, np.sqrt(split.squares)) / split.sizes
    worst = np.empty(len(spreads))
    for j, spread in enumerate(spreads):
        apart = split.separations(j)
        worst[j] = ((spread + spreads) / np.where(apart > 0, apart, np.inf)).max()
    return float(worst.mean())


def describe_clusters(X: Any, labels: Any) -> list[Cluster]:
    """Each cluster's size, centre, spread and nearest neighbour, in the order of the labels."""
    split = _Split(X, labels)
    names, scale = split.names.tolist(), split.block.reading.scale
    spreads = np.sqrt(np.bincount(split.codes, split.squares) / split.sizes) / scale

    def describe(j: int) -> Cluster:
        apart = split.separations(j) / scale
        nearest = names[apart.argmin()] if len(names) > 1 else None
        size, center = int(split.sizes[j]), split.means[j] / scale
        return Cluster(names[j], size, center, float(spreads[j]), nearest, float(apart.min()))

    return [describe(j) for j in range(len(names))]


def variance_ratio(between: float, within: float, n: int, k: int) -> float:
    """Calinski and Harabasz's score, from sums of squares."""
    return float(between / within * (n - k) / (k - 1))


def contrast(own: np.ndarray, other: np.ndarray, alone: np.ndarray) -> np.ndarray:
    """Silhouettes, from each row's mean distance to its own cluster and to the next."""
    larger = np.maximum(own, other)
    return np.divide(other - own, larger, out=np.zeros(len(own)), where=~alone & (larger > 0))


class _Split:
    """Checked rows and labels, in the engine's scaled units."""

    def __init__(self, X: Any, labels: Any) -> None:
        self._data = Dataset.of(as_block(check_matrix(X), Reading()))
        assert self._data.whole
        self._shard, self.block = self._data.whole, self._data.whole.block
        labels = np.asarray(labels)
        if labels.shape != (self.block.n,):
            raise ValueError(
                f"labels must have one value for each of the {self.block.n} rows; "
                f"got shape {labels.shape}"
            )
        if (missing := labels != labels).any():
            raise ValueError(f"labels contains NaN at row {missing.argmax()}")
        self.names, codes, self.sizes = np.unique(labels, return_inverse=True, return_counts=True)
        self.codes = codes.astype(np.int32)

    def assign(self, centers: np.ndarray, ranks: np.ndarray, labels: np.ndarray) -> None:
        """Stand in for the assigner, so that the engine sums the rows by the given labels."""
        labels[:] = self.codes

    @functools.cached_property
    def means(self) -> np.ndarray:
        k, self._shard.assigner = len(self.sizes), self
        blank = np.zeros((k, self.block.d))
        return Clusters(self._data, k).means(blank, self._data.tally(blank, np.arange(k)))

    @functools.cached_property
    def squares(self) -> np.ndarray:
        """Each row's squared distance to its cluster's mean."""
        return self.block.distances(self.means, self.codes)

    def separations(self, j: int) -> np.ndarray:
        """The distance from the mean of cluster j to every other, and infinity to itself."""
        own = np.full(len(self.means), j, np.int32)
        apart = np.sqrt(as_block(self.means, Reading()).distances(self.means, own))
        apart[j] = np.inf
        return apart


def _check_scorable(n: int, k: int) -> None:
    if not 2 <= k < n:
        raise ValueError(
            f"a score needs at least 2 clusters, and more rows than clusters; got {k} in {n} rows"
        )


def _silhouettes(split: _Split, rows: np.ndarray) -> np.ndarray:
    """Sorted by cluster, each batch meets only itself and later rows: a distance serves both."""
    _, codes, sizes = np.unique(split.codes[rows], return_inverse=True, return_counts=True)
    n = len(rows)
    _check_scorable(n, len(sizes))
    order = codes.argsort(kind="stable")
    block, codes = split.block.subset(rows[order]), codes[order]
    batch = int(np.clip(8 * _TILE // block.d, 4, _BATCH))
    own, other = np.empty(n), np.full(n, np.inf)
    for j, (start, stop) in enumerate(itertools.pairwise([0, *sizes.cumsum()])):
        to_cluster = np.zeros(n)
        for first in range(start, stop, batch):
            last = min(first + batch, stop)
            from_batch = _measure(block, codes, first, last, to_cluster)
            to_cluster[first:last] += from_batch[j]
            means = from_batch[j + 1 :] / sizes[j + 1 :, None]
            other[first:last] = np.minimum(other[first:last], means.min(axis=0, initial=np.inf))
        own[start:stop] = to_cluster[start:stop] / max(sizes[j] - 1, 1)
        other[stop:] = np.minimum(other[stop:], to_cluster[stop:] / sizes[j])
    values = np.empty(n)
    values[order] = contrast(own, other, sizes[codes] == 1)
    return values


def _measure(
    block: Block, codes: np.ndarray, first: int, last: int, to_batch: np.ndarray
) -> np.ndarray:
    """Measure the rows from `first` on against the batch that ends at `last`.

    Adds each later row's sum to `to_batch`, and returns each cluster's sums for the batch's rows.
    """
    batch = block.take(np.arange(first, last))
    sums, step = np.zeros((codes[-1] + 1, len(batch))), _TILE // len(batch)
    for start in range(first, block.n, step):
        tile = slice(start, start + step)
        distances = block.subset(tile).pairwise(batch, root=True)
        later = max(last - start, 0)
        to_batch[tile][later:] += np.einsum("ij->i", distances[later:])
        sums += membership(codes[tile], len(sums)) @ distances
    return sums


def membership(codes: np.ndarray, k: int) -> Any:
    """The sparse k × n matrix that sums rows by cluster."""
    n = len(codes)
    return sparse.csc_array((np.ones(n), codes, np.arange(n + 1)), shape=(k, n))

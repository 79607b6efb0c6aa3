"""All the rows of a fit, wherever they live. It runs tasks on the shards and merges the results."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, NoReturn, Self

import numpy as np

from centroidal.blocks.block import Block, Reading
from centroidal.blocks.convert import as_block, stack
from centroidal.blocks.shard import Shard, Tally, first_sightings
from centroidal.engine.units import SUMMED_BITS, grid_for, scale_for
from centroidal.executors.local import Executor, LocalExecutor
from centroidal.kernels.rows import NO_FLOATS
from centroidal.kernels.sums import FINGERPRINT


def _survey(block: Block) -> tuple[int, int, Reading, tuple[float, float]]:
    return block.n, block.d, block.reading, block.extent


def _tally(shard: Shard, place: int, *args: Any) -> Tally:
    """One shard's tally among many, on one set of accounts."""
    books, joined = (part.sum(axis=0, keepdims=True) for part in shard.tally(*args))
    books[:, :, FINGERPRINT] *= 2 * place + 1  # Each shard numbers its rows from zero.
    return Tally(books, joined)


def _merge(one: Tally, other: Tally) -> Tally:
    return Tally(one.books + other.books, one.joined + other.joined)


class BadRow(ValueError):
    """Holds a row's number and its values, so that a chunk's caller can count from elsewhere."""

    def __str__(self) -> str:
        row, values = self.args
        for is_bad in np.isinf, np.isnan:
            for column in np.flatnonzero(is_bad(values))[:1]:
                name = "NaN" if np.isnan(values[column]) else f"infinity ({values[column]})"
                return f"X contains {name} at row {row}, column {column}"
        return f"X has only zeros in row {row}, which has no direction for metric='cosine'"


def refuse_row(row: int, values: np.ndarray) -> NoReturn:
    """Say what is wrong with a row that `Block.first_fault` found."""
    raise BadRow(row, np.array(values))


def refuse_faults(blocks: Executor, starts: Sequence[int]) -> None:
    for start, fault in zip(starts, blocks.map(Block.first_fault), strict=False):
        if fault:
            refuse_row(start + fault[0], fault[1])


def by_block(indices: np.ndarray, starts: Sequence[int]) -> list[np.ndarray]:
    """Rising row numbers, dealt to the blocks that begin at `starts` and counted from there."""
    parts = np.split(indices, np.searchsorted(indices, starts[1:]))
    return [part - start for part, start in zip(parts, starts, strict=True)]


class Dataset:
    """Centres, costs and weights are in scaled units here. `single` rounds centres to float32."""

    def __init__(
        self, blocks: Executor, weights: np.ndarray | None, single: bool, outer_peak: float = 0
    ) -> None:
        """`weights` are positive, and near 1 at most. `outer_peak` is for `part`."""
        sizes, widths, readings, extents = zip(*blocks.map(_survey), strict=True)
        self.starts = [0, *itertools.accumulate(sizes)]
        self.n, self.d, self.weights, self.single = self.starts[-1], widths[0], weights, single
        peak = max(outer_peak, *(extent[0] for extent in extents))
        finest = min(extent[1] for extent in extents)
        if peak == math.inf:
            refuse_faults(blocks, self.starts)
        self.reading: Reading = readings[0]
        if (scale := scale_for(peak)) != 1:
            self.reading = self.reading._replace(scale=scale * self.reading.scale)
            blocks, peak = blocks.derive(Block.rescaled, self.reading.scale), peak * scale
            finest = max(finest * scale, 2.0**-1000)
        weight_extent, shares = None, [NO_FLOATS] * len(sizes)
        if weights is not None:
            weight_extent = as_block(weights[:, None], Reading(n_threads=1)).extent
            shares = np.split(weights, self.starts[1:-1])
        self.grid = grid_for((self.n, self.d), (peak, finest), weight_extent, self.reading.gaps)
        self.shards = blocks.derive(Shard, self.grid, each=shares)
        self._peak = peak
        if not outer_peak and finest < peak * 2.0**-SUMMED_BITS:
            self._check_range(peak)

    @classmethod
    def of(cls, block: Block, weights: np.ndarray | None = None, single: bool = False) -> Self:
        return cls(LocalExecutor([block]), weights, single)

    def part(self, block: Block, weights: np.ndarray | None) -> "Dataset":
        """Rows that come from these, in the same units however small they are."""
        return Dataset(LocalExecutor([block]), weights, self.single, self._peak)

    def _check_range(self, peak: float) -> None:
        sizes = np.abs(self.take(np.arange(0, self.n, 1 + self.n // 64))).max(axis=1)
        if np.count_nonzero((sizes > 0) & (sizes < peak * 1e-70)) > np.count_nonzero(sizes) / 4:
            raise ValueError(
                f"X contains a value of size {peak / self.reading.scale:.3g}, over 1e70 times that "
                "of many rows: too far apart to cluster together. Does it stand for 'missing'?"
            )

    @property
    def whole(self) -> Shard | None:
        """The one shard, if all the rows are in this process's memory."""
        local = type(self.shards) is LocalExecutor and len(self.shards.pieces) == 1
        return self.shards.pieces[0] if local else None  # type: ignore[attr-defined]

    def tally(self, centers: np.ndarray, ranks: np.ndarray, track_costs: bool = False) -> Tally:
        """Assign every row, and sum up each cluster."""
        if shard := self.whole:
            return shard.tally(centers, ranks, track_costs)
        places = range(len(self.starts) - 1)
        return self.shards.reduce(_merge, _tally, centers, ranks, track_costs, each=places)

    def costs(self, centers: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        return self.shards.reduce(np.add, Shard.costs, centers, ranks)

    def masses(self, centers: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        return self.shards.reduce(np.add, Shard.masses, centers, ranks)

    def take(self, indices: np.ndarray) -> np.ndarray:
        """Rows, as centres."""
        if shard := self.whole:
            return self.rounded(shard.take(indices))
        order = indices.argsort()
        rows = np.concatenate(
            list(self.shards.map(Shard.take, each=self._by_shard(indices[order])))
        )
        return self.rounded(rows[order.argsort()])

    def subset(self, indices: np.ndarray, weights: np.ndarray | None) -> "Dataset":
        """The rows at rising `indices`, in memory, with these weights."""
        block = stack(list(self.shards.map(Shard.subset, each=self._by_shard(indices))))
        return self.part(block, weights)

    def _by_shard(self, indices: np.ndarray) -> list[np.ndarray]:
        return by_block(indices, self.starts[:-1])

    def rounded(self, centers: np.ndarray) -> np.ndarray:
        """Points made fit to be centres: of unit length for cosine, and float32 if the rows are."""
        if self.reading.cosine:
            lengths = np.linalg.norm(centers, axis=1, keepdims=True)
            centers = centers / np.where((abs(lengths - 1) > 1e-6) & (lengths > 0), lengths, 1)
        return centers.astype(np.float32).astype(np.float64) if self.single else centers

    def rows_at(self, shares: np.ndarray) -> np.ndarray:
        """The rows that lie at these shares of the total weight: uniform shares make a draw."""
        if self.weights is None:
            return np.minimum((shares * self.n).astype(np.int64), self.n - 1)
        return np.searchsorted(self._running_weight, shares * self._running_weight[-1])

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Row numbers, with replacement, in proportion to weight."""
        return self.rows_at(rng.random(count))

    @functools.cached_property
    def _running_weight(self) -> Any:
        return np.cumsum(self.weights)  # type: ignore[arg-type]

    def strays(
        self,
        centers: np.ndarray,
        ranks: np.ndarray,
        moved: np.ndarray,
        count: int,
        seed: int | None = None,
    ) -> np.ndarray:
        """Distinct rows that lie on no centre, as many as there are: see `Shard.strays`."""
        # Unit rows that differ by no more than rounding have the same direction.
        floor = (2.0**-22 if self.single else 2.0**-50) ** 2 if self.reading.cosine else 0.0
        found = self.shards.map(Shard.strays, centers, ranks, moved, count, floor, seed)
        keys, rows = map(np.concatenate, zip(*found, strict=True))
        rows = self.rounded(rows[np.argsort(keys, kind="stable")])
        return rows[first_sightings(rows, set())[:count]]

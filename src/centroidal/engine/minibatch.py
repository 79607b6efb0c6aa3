"""Mini-batch k-means (Sculley): each centre is the running mean of the rows that it has won."""

import dataclasses
import math
from typing import Any, NamedTuple

import numpy as np

from centroidal.blocks import threads
from centroidal.blocks.block import Block, Reading
from centroidal.blocks.convert import as_block, is_sparse
from centroidal.engine.breathing import merge, nudged
from centroidal.engine.dataset import Dataset
from centroidal.engine.lloyd import converge
from centroidal.engine.options import Options, check_count, check_real
from centroidal.engine.sampling import sample
from centroidal.engine.seeding import complete, greedy_plus_plus, random_rows
from centroidal.engine.solve import Progress, Start, restarts, solve
from centroidal.engine.units import scale_for
from centroidal.kernels.minibatch import gather_pulls, yield_to_pulls
from centroidal.kernels.rows import NO_FLOATS

_SURPRISE = 16  # By chance alone, a centre's strain is about the cost of one row.
_FORGETTING = 0.97
_STARVED, _MISSED = 0.3, 0.2  # Shares of the mean cluster's mass, and of its cost
_LOOSENED = 0.1  # Of a split cluster's mass, each half keeps this much, so that they can part.
_STARTING_PASSES = 10


@dataclasses.dataclass(frozen=True)
class Batching:
    """See `MiniBatchKMeans` for their meaning. A wrong one raises `ValueError`."""

    batch_size: int = 1024
    init_size: int | None = None
    max_no_improvement: int | None = 10
    reassignment_ratio: float = 0.01

    def __post_init__(self) -> None:
        check_count("batch_size", self.batch_size)
        check_count("init_size", self.init_size, None)
        check_count("max_no_improvement", self.max_no_improvement, 0, None)
        check_real("reassignment_ratio", self.reassignment_ratio)

    def sample_size(self, k: int) -> int:
        """How many rows the first centres are found from."""
        return max(self.init_size or 3 * self.batch_size, 3 * k)


class Move(NamedTuple):
    mean_cost: float  # Of the batch's rows, before the move
    mean_shift: float  # Squared, over all the rows so far


class Stream:
    """Centres that learn from batches. They are float64, in units of `scale`."""

    def __init__(
        self, centers: np.ndarray, options: Options, batching: Batching, rng: np.random.Generator
    ) -> None:
        """`centers` are in the user's units."""
        self.options, self.batching, self.rng = options, batching, rng
        self.peak = float(np.abs(centers).max())
        self.scale = scale_for(self.peak)
        self.centers = np.multiply(centers, self.scale, dtype=np.float64, order="C")
        self.masses = np.zeros(len(centers))
        self.rows, self.cost = 0, 0.0  # Of everything so far
        self._next_review = 0  # In rows
        self._futile = 0.0  # A strain that was not worth regrouping for, of late

    def learn(self, block: Block, weights: np.ndarray | None) -> Move:
        """Move the centres towards a batch of finite rows with positive weights."""
        block = self._in_common_units(block)
        before = self.centers, self.masses
        mass, cost, saved, strain = self._absorb(block, weights)
        added = max(cost - saved, 0)
        k = self.options.n_clusters
        # A centre can be spared elsewhere for no less than about this share of the cost.
        bar = self.cost * max(_SURPRISE / max(self.rows - k, 1), 1 / (k * block.d))
        rounding = mass * 2.0**-44 if block.reading.cosine else 0
        lacks_centers = len(self.centers) < k and added > rounding
        self._futile *= _FORGETTING
        # While each row has had a centre to itself, no strain can be called a surprise.
        surprised = self.rows > k and strain > max(bar, self._futile)
        if lacks_centers or (surprised and self.batching.reassignment_ratio):
            plain, added = added, self._regroup(*before, block, weights, added)
            if plain - added < strain / 2:
                self._futile = 2 * strain
        self.rows, self.cost = self.rows + block.n, self.cost + added
        if self.rows >= self._next_review and self.batching.reassignment_ratio:
            self._next_review = 2 * self.rows
            if before[1].any():
                self._revive(block)
        return Move(cost / mass, saved / (before[1].sum() + mass))

    def _revive(self, block: Block) -> None:
        """Send centres that win few rows, and would hardly be missed, to share heavy clusters."""
        centers, masses = self.centers.copy(), self.masses.copy()
        starved = np.flatnonzero((masses > 0) & (masses < _STARVED * masses.mean()))
        if not len(starved):
            return
        fed = np.delete(centers, starved, axis=0)
        spare = as_block(centers[starved], Reading(n_threads=block.reading.n_threads))
        losses = masses[starved] * spare.distances(fed, spare.nearest(fed))
        idle = starved[losses < _MISSED * self.cost / len(centers)]
        present, rows = np.unique(block.nearest(centers), return_index=True)
        order = (-masses[present]).argsort(kind="stable")[: len(idle)]
        order = order[masses[present[order]] >= masses.mean()]
        heavy, idle = present[order], idle[: len(order)]
        centers[idle] = nudged(centers[heavy], block.take(rows[order]))
        if block.reading.cosine:
            centers[idle] /= np.linalg.norm(centers[idle], axis=1, keepdims=True)
        masses[idle] = masses[heavy] = masses[heavy] * _LOOSENED
        self.centers, self.masses = centers, masses

    def _in_common_units(self, block: Block) -> Block:
        self.peak = max(self.peak, block.extent[0] / block.reading.scale)
        if (scale := scale_for(self.peak)) != self.scale:
            ratio, self.scale = scale / self.scale, scale
            self.centers, self.cost = self.centers * ratio, self.cost * ratio * ratio
            self._futile = 0.0
        return block if block.reading.scale == scale else block.rescaled(scale)

    def _absorb(self, block: Block, weights: np.ndarray | None) -> tuple[float, ...]:
        centers, self.masses = self.centers, self.masses.copy()
        pulls, totals = np.zeros(centers.shape), np.zeros((3, len(centers)))
        weights = NO_FLOATS if weights is None else weights
        args = block.rows, block.prepare(centers), block.nearest(centers), weights, pulls, totals
        # One thread adds the rows in order, so the sums are always the same.
        threads.run(1, block.n, block.n * block.row_work, gather_pulls, *args)
        self.centers = pulls
        return yield_to_pulls(centers, self.masses, totals, block.reading.cosine, pulls)

    def _regroup(
        self,
        centers: np.ndarray,
        masses: np.ndarray,
        block: Block,
        weights: np.ndarray | None,
        to_beat: float,
    ) -> float:
        """Give a surprising batch centres of its own, then merge the cheapest pairs down to k.

        Each old centre stands for its rows. Keeps the result if it adds less cost than `to_beat`.
        Returns the cost added.
        """
        k, held = self.options.n_clusters, np.flatnonzero(masses)
        batch = Dataset.of(block, weights)
        anchors = random_rows(batch, min(k, 64), self.rng)
        few = sample(batch, self.batching.sample_size(k), anchors, self.rng)
        rows = few.whole.block.matrix  # type: ignore[union-attr]
        pool = as_block(_stacked(centers[held] / self.scale, rows), block.reading)
        weights = np.append(masses[held], np.ones(few.n) if few.weights is None else few.weights)
        data = Dataset.of(pool, weights)
        seeds = greedy_plus_plus(few, min(k, few.n), self.rng) / few.reading.scale
        start = np.vstack([centers[held] / self.scale, seeds]) * data.reading.scale
        while len(start) > k:  # A part at a time, so that the centres settle in between.
            stage = converge(data, start, Options(max_iter=1, tol=0, empty="drop"), self.rng)
            fewer = k + max(len(stage.centers) - k, 0) * 2 // 3
            start = merge(data, stage.centers, data.masses(stage.centers, stage.ranks), fewer)
        stage = converge(data, complete(data, start, k), Options(max_iter=2, tol=0), self.rng)
        found, cost = stage.centers, float(data.costs(stage.centers, stage.ranks).sum())
        cost *= (self.scale / data.reading.scale) ** 2
        if cost >= to_beat or len(found) < len(centers):
            return to_beat
        found = found * (self.scale / data.reading.scale)
        heirs = pool.nearest(found)[: len(held)]
        self.centers = found[_inherited_order(len(found), heirs, held, masses[held])]
        self.masses = np.zeros(len(found))
        self._absorb(pool, weights)
        return cost


def _stacked(centers: np.ndarray, rows: Any) -> Any:
    if not is_sparse(rows):
        return np.vstack([centers, rows])
    from scipy import sparse

    return sparse.vstack([sparse.csr_array(centers), rows], "csr")


def _inherited_order(k: int, heirs: np.ndarray, numbers: np.ndarray, masses: np.ndarray) -> Any:
    """Order k new clusters so that each has the number of the heaviest old one that it took in."""
    heaviest = np.argsort(-masses, kind="stable")
    named, firsts = np.unique(heirs[heaviest], return_index=True)
    order = np.full(k, -1)
    order[numbers[heaviest[firsts]]] = named
    order[order < 0] = np.setdiff1d(np.arange(k), named)
    return order


def quick_centers(
    data: Dataset, options: Options, given: Start | None, rng: np.random.Generator
) -> np.ndarray:
    """The centres of a short fit of a few rows."""
    brief = dataclasses.replace(options, max_iter=_STARTING_PASSES, tol=1e-2, effort="fast")
    if data.n < 4 * options.n_clusters:  # A search would only fit the noise.
        brief = dataclasses.replace(brief, algorithm="lloyd", n_init=restarts(options))
    stage, _ = solve(data, brief, given, rng, None)
    return stage.centers[stage.ranks.argsort()]


def learn_from_batches(
    data: Dataset,
    options: Options,
    batching: Batching,
    given: Start | None,
    rng: np.random.Generator,
    progress: Progress | None,
) -> tuple[np.ndarray, int, str]:
    """Learn from random batches. Returns the centres, the number of batches and why they ended."""
    block: Block = data.whole.block  # type: ignore[union-attr]
    if given:
        centers = given() / data.reading.scale
    else:
        few = Dataset.of(block.subset(data.draw(batching.sample_size(options.n_clusters), rng)))
        centers = quick_centers(few, options, None, rng) / few.reading.scale
    stream = Stream(centers, options, batching, rng)

    patience = math.inf if batching.max_no_improvement is None else batching.max_no_improvement
    smoothing = min(2 * batching.batch_size / (data.n + 1), 1)  # As in scikit-learn
    smoothed, least, stalled, stop_reason = 0.0, math.inf, 0, "max_iter"
    for batch in range(1, math.ceil(options.max_iter * data.n / batching.batch_size) + 1):
        if progress:
            progress(f"batch {batch}")
        move = stream.learn(block.subset(data.draw(batching.batch_size, rng)), None)
        smoothed += (move.mean_cost - smoothed) * max(smoothing, 1 / batch)
        if stream.rows >= data.n / 8:  # Until then, the smoothed cost is mostly noise.
            least, stalled = min(least, smoothed), 0 if smoothed < least else stalled + 1
        at_rest = move.mean_shift * data.d <= options.tol * smoothed
        if at_rest or stalled >= max(patience, 1):
            stop_reason = "centers_unchanged"
            break
    centers = data.rounded(stream.centers * (data.reading.scale / stream.scale))
    return complete(data, centers, options.n_clusters), batch, stop_reason

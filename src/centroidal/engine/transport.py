"""The cheapest assignment of rows to clusters whose sizes are limited, with nothing n × k.

Few rows are near enough to a border to cross it, so the flow problem is solved over a short list
of options. The prices that it yields are checked against every cluster, chunk by chunk, and any
option that they favour joins the list (column generation). Prices may rise only so far between two
checks (Marsten's boxstep), or a list that lacks one option would send them astray.
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from centroidal.blocks import threads
from centroidal.kernels.transport import ROUNDING, Nodes, rebalance, shortlist, take_cheapest

Costs = Callable[[np.ndarray], np.ndarray]  # From row numbers to a line of k costs for each

_WIDTH = 4  # The clusters that a row is considered for at one check
_ROWS_PER_OPTION = 6  # This bounds what one check adds to the list,
_FREE_OPTIONS = 4096  # unless that is fewer than this.
_THINNING = 8  # A sample has one row in this many, and no fewer than this many for each cluster.
_GROWTH = 4
_DWARFED = 2.0**8  # Prices this many times the whole cost would round it away.


class _Offers(NamedTuple):
    options: np.ndarray
    costs: np.ndarray
    discontent: bool  # Whether any row would gain by moving
    spent: float  # What the rows cost where they are
    depth: float  # How far prices can rise before the options run out


class Transport:
    """Solves one problem after another, each from the prices of the last.

    Afterwards `prices` certify `labels`: no row has a lower cost plus price elsewhere, a positive
    price means a cluster at its upper limit, and a negative one a cluster at its lower limit.
    """

    def __init__(
        self, n: int, lower: np.ndarray, upper: np.ndarray, chunk: int, n_threads: int | None
    ) -> None:
        """Costs are asked for `chunk` rows at a time, from several threads."""
        self.n, self.k, self.lower, self.upper = n, len(lower), lower, upper
        self.chunk, self.n_threads = chunk, n_threads
        self.prices, self.labels = np.zeros(self.k), np.zeros(n, np.int32)
        self._leeway = np.empty(n)  # What a row's best unlisted option would add to its total
        self._pilot: Transport | None = None
        if (size := n // _THINNING) >= _THINNING * self.k:
            self._sample = np.sort(np.random.default_rng(0).choice(n, size, replace=False))
            limits = lower * size // n, -(-upper * size // n)
            self._pilot = Transport(size, *limits, chunk, n_threads)

    def solve(self, costs: Costs) -> np.ndarray:
        if self._pilot:
            # A sample shows cheaply how the prices have changed since the last problem.
            before = self._pilot.prices
            self._pilot.solve(lambda rows: costs(self._sample[rows]))
            self.prices = self.prices + (self._pilot.prices - before)
            self.prices = self.prices.clip(
                np.where(self.lower > 0, -np.inf, 0), np.where(self.upper < self.n, np.inf, 0)
            )
        inherited = np.abs(self.prices).max()
        if _DWARFED * self._optimise(costs) < inherited:
            self.prices = np.zeros(self.k)
            self._optimise(costs)
        return self.labels

    def _optimise(self, costs: Costs) -> float:
        """Find labels and prices. Returns their cost, roughly."""
        offers = self._check(costs, np.arange(self.n), 0)
        options, values, _, spent, depth = offers
        reach = min((x for x in (_GROWTH * depth, spent / self.n) if 0 < x < np.inf), default=1.0)
        for check in itertools.count(1):
            balanced = self._settle(options, values, reach)
            rows = np.flatnonzero(self._leeway < 0) if balanced else np.arange(self.n)
            if balanced and not len(rows):
                break
            offers = self._check(costs, rows, check)
            if balanced and not offers.discontent:
                break
            if not balanced:
                reach, spent = reach * _GROWTH, offers.spent
            options, firsts = np.unique(np.append(options, offers.options), return_index=True)
            values = np.append(values, offers.costs)[firsts]
        return spent

    def _check(self, costs: Costs, rows: np.ndarray, check: int) -> _Offers:
        """Hold the prices against all of these rows' costs, and gather their best options."""
        share = max(self.n / _ROWS_PER_OPTION, _FREE_OPTIONS) / len(rows)
        chunks = np.array_split(rows, -(-len(rows) // self.chunk))
        found: list[Any] = [None] * len(chunks)

        def visit(start: int, stop: int) -> None:
            for at in range(start, stop):
                found[at] = self._offer(chunks[at], costs(chunks[at]), share, check)

        # One chunk to a call, since nothing is known of what a cost takes.
        threads.run(self.n_threads, len(chunks), (len(chunks) - 1) * threads.CALL_WORK, visit)
        options, values, discontent, spent, depths = zip(*found, strict=True)
        depth = sorted(depths)[len(depths) // 2]
        return _Offers(
            np.concatenate(options), np.concatenate(values), any(discontent), sum(spent), depth
        )

    def _offer(self, rows: np.ndarray, table: np.ndarray, share: float, check: int) -> _Offers:
        """The options that would add least to their rows' totals, `share` to a row on average."""
        k, lines, labels = self.k, np.arange(len(rows)), self.labels[rows]
        clusters = np.empty((len(rows), min(_WIDTH + 1, k)), np.int32)
        extras = np.empty(clusters.shape)
        shortlist(table, self.prices, clusters, extras)
        noise = ROUNDING * (table[lines, labels] + np.abs(self.prices).max())
        discontent = table[lines, labels] + self.prices[labels] - extras[:, 0] > noise
        if check == 0:  # Later on, a row keeps its place on the list, or prices could cycle.
            self.labels[rows] = labels = np.where(discontent, clusters[:, 0], labels)
            discontent[:] = False
        own = table[lines, labels]
        totals = own + self.prices[labels]
        extras -= totals[:, None]
        extras[clusters == labels[:, None]] = np.inf

        ranked = np.where(discontent[:, None], extras, extras.clip(0))[:, :_WIDTH]
        count = min(ranked.size, math.ceil(share * len(rows)))
        at, slots = np.divmod(np.argpartition(ranked, count - 1, None)[:count], ranked.shape[1])
        depth = extras[at, slots].max(where=extras[at, slots] < np.inf, initial=0)
        depth = depth or table.min(where=table > 0, initial=np.inf)
        extras[at, slots] = np.inf
        self._leeway[rows] = functools.reduce(np.minimum, extras.T)

        # Rows that are alike have one shortlist. A random better cluster spreads them out.
        eager = at[discontent[at] & (slots == 0)]
        better = table[eager] + self.prices < totals[eager, None]
        luck = np.random.default_rng([check, rows[0]]).random(better.shape, np.float32)
        codes = (
            at * k + labels[at],
            at * k + clusters[at, slots],
            eager * k + (better + luck).argmax(1),
        )
        at, chosen = np.divmod(np.unique(np.concatenate(codes)), k)
        return _Offers(rows[at] * k + chosen, table[at, chosen], discontent.any(), own.sum(), depth)

    def _settle(self, options: np.ndarray, values: np.ndarray, reach: float) -> bool:
        """Solve over the options, no price rising beyond `reach`. Says whether the limits hold."""
        lower, upper, before = self.lower, self.upper, self.prices
        take_cheapest(options, values, before, np.abs(before).max(), self.labels)
        origins, sizes = self.labels.copy(), np.bincount(self.labels, minlength=self.k)
        quotas = np.select([before > 0, before < 0], [upper, lower], sizes.clip(lower, upper))
        excess, prices = np.append(sizes - quotas, quotas.sum() - self.n), np.append(before, 0)
        nodes = Nodes(lower, upper, quotas, excess, prices, prices + reach)
        path_moves = min(len(options), self.k**2)
        while excess.max() > 0:
            rebalance(options, values, path_moves, self.labels, nodes)
        self._leeway -= (prices[:-1] - before)[origins]
        # Only rounding can give a price the wrong sign.
        self.prices = (prices[:-1] - prices[-1]).clip(
            np.where(quotas > lower, 0, -np.inf), np.where(quotas < upper, 0, np.inf)
        )
        return not excess.any()

"""Fitting by batches, from the user's values to a model in the user's units."""

import dataclasses
import math
from typing import Any

import numpy as np

from centroidal.blocks.block import Reading
from centroidal.blocks.convert import as_block
from centroidal.checks import check_seed, check_weights
from centroidal.engine.dataset import refuse_row
from centroidal.engine.lloyd import converge
from centroidal.engine.minibatch import Batching, Stream, learn_from_batches, quick_centers
from centroidal.engine.options import Options, check_count
from centroidal.engine.solve import Progress, solve
from centroidal.fitting import Fit, Problem, warn_if_short
from centroidal.model import Model, as_centers


class Learner:
    """What a mini-batch estimator remembers from one batch to the next."""

    def __init__(
        self, options: Options, batching: Batching, seed: Any, warning: type[Warning] = UserWarning
    ) -> None:
        check_count("n_clusters", options.n_clusters)
        self.options, self.batching, self.warning = options, batching, warning
        self.rng = check_seed(seed)
        self.batches, self.weight_unit = 0, 1.0
        self.stream: Stream | None = None
        self.shown = np.empty(0)  # The stream's centres, as they were last given out

    def fit(self, X: Any, weights: Any, progress: Progress | None) -> Fit:
        """Learn from random batches of `X`, and finish with two exact passes over all of it."""
        options, batching, rng = self.options, self.batching, self.rng
        problem = Problem(X, options, weights)
        problem.check_room(options.n_clusters)
        data, given = problem.data, problem.given_start(rng)
        if data.n <= max(batching.sample_size(options.n_clusters), batching.batch_size):
            stage, cost = solve(data, options, given, rng, progress)  # Batches would save nothing.
            self.batches = stage.iteration
        else:
            centers, self.batches, reason = learn_from_batches(
                data, options, batching, given, rng, progress
            )
            brief = dataclasses.replace(options, max_iter=2, tol=0)
            stage = converge(data, centers, brief, rng, renumber=not options.keeps_order)
            passes = math.ceil(self.batches * batching.batch_size / data.n)
            stage = stage._replace(iteration=min(passes, options.max_iter), stop_reason=reason)
            cost = float(data.costs(stage.centers, stage.ranks).sum())
        result = problem.result(stage, cost)
        warn_if_short(len(stage.centers), options.n_clusters, self.warning)

        stream = self._resume(result.model.centers)
        counted = result.labels if problem.weighed is None else result.labels[problem.weighed]
        stream.masses += np.bincount(counted, data.weights)
        ratio = stream.scale / data.reading.scale
        stream.rows, stream.cost, self.weight_unit = (
            data.n,
            cost * ratio * ratio,
            problem.weight_unit,
        )
        return result

    def learn(self, X: Any, weights: Any, centers: np.ndarray | None) -> Model:
        """Move `centers`, the last model's or the user's edit of them, towards a checked matrix."""
        options = self.options
        block = as_block(X, Reading(options.metric == "cosine", n_threads=options.n_threads))
        if block.extent[0] == math.inf and (fault := block.first_fault()):
            refuse_row(*fault)
        if centers is None:
            centers = self._first_centers(X, weights)
        weights, unit = check_weights(weights, block.n)
        if self.stream is None:
            self.weight_unit = unit
        if weights is not None and not weights.all():
            block, weights = block.subset(np.flatnonzero(weights)), weights[weights > 0]
        if unit != self.weight_unit:
            weights = (np.ones(block.n) if weights is None else weights) * (unit / self.weight_unit)

        stream = self.stream
        if stream is None or not np.array_equal(centers, self.shown):
            stream = self._resume(as_centers(centers, "cluster_centers_", options.metric))
        stream.learn(block, weights)
        self.batches += 1
        moved = stream.centers if stream.scale == 1 else stream.centers / stream.scale
        single = self.shown.dtype == X.dtype == np.float32
        self.shown = moved.astype(np.float32) if single else moved
        return Model(self.shown.copy(), options.metric)

    def _first_centers(self, X: Any, weights: Any) -> np.ndarray:
        problem, k = Problem(X, self.options, weights), self.options.n_clusters
        given = problem.given_start(self.rng)
        if given and self.options.start_is_given:
            return problem.model(given()).centers
        problem.check_room(k)
        centers = quick_centers(problem.data, self.options, given, self.rng)
        warn_if_short(len(centers), k, self.warning)
        return problem.model(centers).centers

    def _resume(self, centers: np.ndarray) -> Stream:
        """Go on from these centres, which inherit the masses of as many earlier ones."""
        earlier, self.shown = self.stream, centers.copy()
        self.stream = Stream(centers, self.options, self.batching, self.rng)
        if earlier and len(earlier.masses) == len(centers):
            self.stream.masses = earlier.masses
        return self.stream

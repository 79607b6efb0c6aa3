"""The estimator that learns from batches."""

import copy
import functools
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from centroidal.checks import check_matrix
from centroidal.engine.minibatch import Batching
from centroidal.engine.options import Options
from centroidal.estimators.base import OPTION_NAMES, Centroids
from centroidal.streaming import Learner


class MiniBatchKMeans(Centroids):
    """K-means from small batches of rows, with scikit-learn's interface.

    Parameters
    ----------
    n_clusters, init, n_init, verbose, random_state, metric, n_threads
        As for `KMeans`, but `n_clusters` must be a count.
    max_iter : int
        The most rows that `fit` draws, as a multiple of those in X.
    batch_size : int
        The rows that `fit` draws at a time.
    compute_labels : bool
        Whether `partial_fit` gives `labels_` and `inertia_`, for its batch. `fit` always does.
    tol : float
        Stop once the centres' mean squared shift is within this share of the clusters' variance.
    max_no_improvement : int or None
        Stop after this many batches in a row that do not lower the smoothed cost, once an eighth
        of the rows have been drawn.
    init_size : int or None
        The rows that `fit` finds its first centres from: by default 3 batches; at least 3 k.
    reassignment_ratio : float
        Unless it is 0, centres are shared out anew when a batch brings rows unlike any before.

    Attributes
    ----------
    Those of `KMeans`, and `n_steps_`, the number of batches so far.
    """

    _learner: Learner | None = None
    _batch: tuple[Any, Any] | None = None  # The last rows of `partial_fit`, and their weights

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        max_iter: int = 100,
        batch_size: int = 1024,
        verbose: int = 0,
        compute_labels: bool = True,
        random_state: Any = None,
        tol: float = 0.0,
        max_no_improvement: int | None = 10,
        init_size: int | None = None,
        n_init: Any = "auto",
        reassignment_ratio: float = 0.01,
        metric: str = "euclidean",
        n_threads: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.verbose = verbose
        self.compute_labels = compute_labels
        self.random_state = random_state
        self.tol = tol
        self.max_no_improvement = max_no_improvement
        self.init_size = init_size
        self.n_init = n_init
        self.reassignment_ratio = reassignment_ratio
        self.metric = metric
        self.n_threads = n_threads

    def _new_learner(self) -> Learner:
        options = Options(**{name: vars(self)[name] for name in OPTION_NAMES if name in vars(self)})
        batching = Batching(
            self.batch_size, self.init_size, self.max_no_improvement, self.reassignment_ratio
        )
        return Learner(options, batching, self.random_state, ConvergenceWarning)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of `X`, forgetting any earlier ones. A weight is a repeat count."""
        learner = self._new_learner()
        with self._progress() as progress:
            self._adopt(X, learner.fit(X, sample_weight, progress))
        self._learner, self.n_steps_, self._batch = learner, learner.batches, None
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from one more batch. The first needs at least `n_clusters` rows."""
        learner, centers = self._learner or self._new_learner(), None
        if fitted := hasattr(self, "cluster_centers_"):
            rows, centers = self._rows(X), self.cluster_centers_
        else:
            rows = check_matrix(X)
        self._adopt_model(learner.learn(rows, sample_weight, centers))
        if not fitted:
            self._check_names(X, reset=True)
        self._learner, self.n_steps_ = learner, learner.batches
        for stale in "labels_", "inertia_", "n_iter_", "stop_reason_":
            self.__dict__.pop(stale, None)
        # Most streams never ask for a batch's labels, and a copy costs less than finding them.
        self._batch = (rows.copy(), copy.copy(sample_weight)) if self.compute_labels else None
        return self

    def _last_batch(self) -> tuple[Any, Any]:
        if self._batch is None:
            raise AttributeError(
                "labels_ and inertia_ need fit, or partial_fit with compute_labels"
            )
        return self._batch

    @functools.cached_property
    def labels_(self) -> np.ndarray:  # type: ignore[override]
        rows, _ = self._last_batch()
        return self._model.predict(rows, self.n_threads)

    @functools.cached_property
    def inertia_(self) -> float:  # type: ignore[override]
        rows, weights = self._last_batch()
        return self._model.inertia(rows, weights, self.n_threads)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the last batch's labels, never its rows."""
        if self._batch is None:
            return super().__getstate__()
        results = {"labels_": self.labels_, "inertia_": self.inertia_, "_batch": None}
        return super().__getstate__() | results

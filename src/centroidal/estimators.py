"""The scikit-learn front: arguments, attributes and feature names, with no arithmetic."""

import contextlib
import copy
import dataclasses
import functools
import os
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils.validation import validate_data

from centroidal.checks import as_floats, check_matrix
from centroidal.engine.minibatch import Batching
from centroidal.engine.options import Options
from centroidal.engine.solve import Progress
from centroidal.executors.chunked import is_dask
from centroidal.fitting import Fit, fit
from centroidal.model import Model
from centroidal.selection import Choice, choose
from centroidal.streaming import Learner

if TYPE_CHECKING:
    from centroidal.tables.encoding import Encoded

_OPTION_NAMES = [field.name for field in dataclasses.fields(Options)]


@contextlib.contextmanager
def _progress_bar() -> Iterator[Progress]:
    from rich import progress
    from rich.console import Console

    columns = progress.BarColumn(), progress.TimeElapsedColumn(), "{task.description}"
    with progress.Progress(*columns, console=Console(stderr=True)) as bar:
        task = bar.add_task("reading", total=None)
        yield lambda message: bar.update(task, description=message)
        bar.update(task, total=1, completed=1)


class _Centroids(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):
    """What an estimator can do once it has centres."""

    metric: str
    n_threads: int | None
    verbose: int
    cluster_centers_: np.ndarray
    _recipe: dict[str, Any] | None = None

    @classmethod
    def from_model(cls, model: Model) -> Self:
        estimator = cls(len(model.centers), metric=model.metric)
        estimator._adopt_model(model)
        if model.feature_names is not None:
            estimator.feature_names_in_ = np.array(model.feature_names, dtype=object)
        return estimator

    @classmethod
    def from_centers(cls, centers: Any, metric: str = "euclidean") -> Self:
        """A fitted estimator with these centres, in this order."""
        return cls.from_model(Model.from_centers(centers, metric))

    def _adopt_model(self, model: Model) -> None:
        self.cluster_centers_, self._metric, self._recipe = (
            model.centers,
            model.metric,
            model.recipe,
        )
        self.n_clusters_, self.n_features_in_ = model.centers.shape

    def _adopt(self, X: Any, result: Fit) -> Self:
        self._check_names(X, reset=True)
        self._adopt_model(result.model)
        self.labels_, self.inertia_ = result.labels, result.inertia
        self.n_iter_, self.stop_reason_ = result.n_iter, result.stop_reason
        return self

    def _check_names(self, X: Any, reset: bool) -> None:
        if is_dask(X) and hasattr(X, "columns"):
            X = X._meta  # An empty pandas frame with the same columns
        if type(X) is not np.ndarray or hasattr(self, "feature_names_in_"):  # Arrays have none.
            validate_data(self, X, reset=reset, skip_check_array=True, ensure_2d=False)

    def _progress(self) -> contextlib.AbstractContextManager[Progress | None]:
        return _progress_bar() if self.verbose else contextlib.nullcontext()

    @property
    def _model(self) -> Model:
        """Made afresh, since users of scikit-learn edit `cluster_centers_`."""
        if not hasattr(self, "cluster_centers_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit first")
        names = getattr(self, "feature_names_in_", None)
        metric = getattr(self, "_metric", self.metric)
        return Model(
            as_floats(self.cluster_centers_),
            metric,
            None if names is None else tuple(names),
            self._recipe,
        )

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def _rows(self, X: Any) -> Any:
        self._check_names(X, reset=False)
        if is_dask(X):
            return X  # Its chunks are checked as they are computed.
        return check_matrix(X, width=len(self.cluster_centers_[0]), user=type(self).__name__)

    def _for_each_row(self, method: Callable[..., np.ndarray], X: Any) -> np.ndarray:
        if not self._recipe:
            return method(self._rows(X), self.n_threads)
        if is_dask(X) and hasattr(X, "columns"):
            nothing = method(self.cluster_centers_[:1])[:0]
            return X.map_partitions(
                lambda part: self._for_each_row(method, part) if len(part) else nothing,
                meta=nothing,
            )
        rows = self._encode(X)
        return rows.spread(method(rows.X, self.n_threads))

    def _encode(self, frame: Any) -> "Encoded":
        """Prepare a frame's columns as the command did when it fitted this model."""
        from centroidal.tables.encoding import encode_frame
        from centroidal.tables.recipe import Recipe

        return encode_frame(frame, Recipe.from_json(self._recipe or {}))

    def predict(self, X: Any) -> np.ndarray:
        """The index of each row's nearest centre.

        A model that the command fitted on a table takes a frame, finds its columns by name and
        allows gaps. A row with no value at all gets -1.
        """
        return self._for_each_row(self._model.predict, X)

    def transform(self, X: Any) -> np.ndarray:
        """Each row's distance to each centre."""
        return self._for_each_row(self._model.transform, X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the sum of squared distances from the rows to their nearest centres."""
        if not self._recipe:
            return -self._model.inertia(self._rows(X), sample_weight, self.n_threads)
        rows = self._encode(X)
        weights = None if sample_weight is None else np.asarray(sample_weight)[rows.kept]
        return -self._model.inertia(rows.X, weights, self.n_threads)

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> np.ndarray:
        return self.fit(X, sample_weight=sample_weight).labels_

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> np.ndarray:
        return self.fit(X, sample_weight=sample_weight).transform(X)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the centres, metric and feature names to a file that `centroidal.load` opens."""
        self._model.save(path)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class KMeans(_Centroids):
    """K-means clustering, with scikit-learn's interface.

    Parameters
    ----------
    n_clusters : int or "auto"
        "auto" chooses as `choose_k` does.
    init : "k-means++", "random", array or callable
        A callable gets `(X, n_clusters, random_state)`. An array means plain Lloyd, in its order.
    n_init : int or "auto"
        Runs to take the best of. "auto" is 1, or 10 for plain Lloyd from random or callable starts.
    max_iter : int
        The most passes in one run of Lloyd's loop.
    tol : float
        Stop once each centre's squared shift is within this share of its own cluster's variance.
    verbose : int
        Show a progress bar on standard error.
    random_state : None, int, RandomState or Generator
        One seed gives one result, at any number of threads.
    copy_x : bool
        Has no effect: X is never changed.
    algorithm : "auto", "lloyd" or "elkan"
        "auto" searches for a better optimum. The others both give plain Lloyd's result.
    effort : "balanced", "fast" or "thorough"
        How much work the search does.
    empty : "farthest", "random" or "drop"
        What becomes of a centre with no rows.
    metric : "euclidean" or "cosine"
        "cosine" clusters the rows' directions, with centres of unit length.
    min_size, max_size : None, int or one int for each cluster
        Limits on the number of rows in a cluster.
    n_threads : None or int
        None uses the cores that the process may, within OMP_NUM_THREADS.

    Attributes
    ----------
    cluster_centers_, labels_, inertia_, n_iter_, n_features_in_, feature_names_in_
        As in scikit-learn. Clusters are numbered by falling weight.
    n_clusters_ : int
        The number of clusters found.
    stop_reason_ : "labels_unchanged", "centers_unchanged" or "max_iter"
    """

    def __init__(
        self,
        n_clusters: Any = 8,
        *,
        init: Any = "k-means++",
        n_init: Any = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Any = None,
        copy_x: bool = True,
        algorithm: str = "auto",
        effort: str = "balanced",
        empty: str = "farthest",
        metric: str = "euclidean",
        min_size: Any = None,
        max_size: Any = None,
        n_threads: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.effort = effort
        self.empty = empty
        self.metric = metric
        self.min_size = min_size
        self.max_size = max_size
        self.n_threads = n_threads

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of `X`. A weight is a repeat count."""
        options = self._options()
        if options.n_clusters == "auto":
            self._choose(X, sample_weight)
            return self
        with self._progress() as progress:
            result = fit(
                X,
                options,
                weights=sample_weight,
                seed=self.random_state,
                progress=progress,
                warning=ConvergenceWarning,
            )
        return self._adopt(X, result)

    def _options(self) -> Options:
        return Options(*[getattr(self, name) for name in _OPTION_NAMES])

    def _choose(
        self, X: Any, weights: Any, k_max: int | None = None, criterion: str = "auto"
    ) -> Choice:
        with self._progress() as progress:
            choice = choose(
                X,
                self._options(),
                k_max=k_max,
                criterion=criterion,
                weights=weights,
                seed=self.random_state,
                progress=progress,
            )
        self._adopt(X, choice.fit)
        return choice


class MiniBatchKMeans(_Centroids):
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
        options = Options(
            **{name: vars(self)[name] for name in _OPTION_NAMES if name in vars(self)}
        )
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

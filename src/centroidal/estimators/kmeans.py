"""The estimator that fits on all rows."""

from typing import Any, Self

from sklearn.exceptions import ConvergenceWarning

from centroidal.engine.options import Options
from centroidal.estimators.base import OPTION_NAMES, Centroids
from centroidal.fitting import fit
from centroidal.selection import Choice, choose


class KMeans(Centroids):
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
        return Options(*[getattr(self, name) for name in OPTION_NAMES])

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

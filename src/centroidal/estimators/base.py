"""What the estimators share: attributes, feature names and all that needs only centres."""

import contextlib
import dataclasses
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
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import validate_data

from centroidal.checks import as_floats, check_matrix
from centroidal.engine.options import Options
from centroidal.engine.solve import Progress
from centroidal.executors.chunked import is_dask
from centroidal.fitting import Fit
from centroidal.model import Model

if TYPE_CHECKING:
    from centroidal.tables.encoding import Encoded

OPTION_NAMES = [field.name for field in dataclasses.fields(Options)]


@contextlib.contextmanager
def _progress_bar() -> Iterator[Progress]:
    from rich import progress
    from rich.console import Console

    columns = progress.BarColumn(), progress.TimeElapsedColumn(), "{task.description}"
    with progress.Progress(*columns, console=Console(stderr=True)) as bar:
        task = bar.add_task("reading", total=None)
        yield lambda message: bar.update(task, description=message)
        bar.update(task, total=1, completed=1)


class Centroids(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):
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

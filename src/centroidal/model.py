"""A fitted model: its centres, what it says of new rows, and its file."""

import dataclasses
import functools
import json
import math
import os
import zipfile
import zlib
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from centroidal.blocks.block import Block, Reading
from centroidal.blocks.convert import as_block
from centroidal.checks import check_centers, check_matrix, check_weights, check_width
from centroidal.engine.dataset import BadRow, refuse_row
from centroidal.engine.options import CHOICES, check_choice
from centroidal.engine.units import scale_for
from centroidal.executors.chunked import Chunked, as_chunked
from centroidal.files import atomic_path

FORMAT = 1


@dataclasses.dataclass(frozen=True, eq=False)
class Model:
    centers: np.ndarray
    metric: str = "euclidean"
    feature_names: tuple[str, ...] | None = None
    # How a table becomes rows, as plain JSON data. With a recipe, NaN in a row is a gap.
    recipe: dict[str, Any] | None = None

    @classmethod
    def from_centers(cls, centers: Any, metric: str = "euclidean") -> Self:
        check_choice("metric", metric, CHOICES["metric"])
        return cls(as_centers(centers, "centers", metric), metric)

    @property
    def _scale(self) -> float:
        """Units that suit the centres. A few of them nearly always show that any will do."""
        if self.centers.dtype == np.float32 or 1e-30 < abs(self.centers[0, 0]) < 1e30:
            return 1.0
        return scale_for(float(np.abs(self.centers).max()))

    def _read(self, X: Any, n_threads: int | None) -> Block:
        cosine = self.metric == "cosine"
        reading = Reading(cosine, self.recipe is not None and not cosine, n_threads, self._scale)
        return as_block(check_matrix(X, width=self.centers.shape[1]), reading)

    def _centers_for(self, block: Block) -> np.ndarray:
        return np.multiply(self.centers, block.reading.scale, dtype=np.float64, order="C")

    def _measure(
        self, block: Block, measure: Callable[[Block, np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """Refuse bad rows, and measure the rest: in their own units if the centres' do not suit."""
        if block.extent[0] == math.inf and (fault := block.first_fault()):
            refuse_row(*fault)
        if not self.centers.any():
            block = block.rescaled(scale_for(block.extent[0]))
        result = measure(block, self._centers_for(block))
        if block.extent[0] > 2.0**400:
            overflowed = np.flatnonzero(~np.isfinite(result).all(axis=1))
            if len(overflowed):
                far = block.subset(overflowed).rescaled(1.0)
                far = far.rescaled(scale_for(far.extent[0]))
                result[overflowed] = measure(far, self._centers_for(far))
        return result

    def _over_chunks(
        self,
        rows: Chunked,
        method: Callable[..., np.ndarray],
        n_threads: int | None,
        dtype: Any,
        *width: int,
    ) -> Any:
        check_width(rows.width, self.centers.shape[1])
        return rows.map(functools.partial(_on_chunk, method, n_threads), dtype, *width)

    def predict(self, X: Any, n_threads: int | None = None) -> np.ndarray:
        """Each row's label. Like the other results for each row, it is lazy if `X` is."""
        if rows := as_chunked(X):
            return self._over_chunks(rows, self._labels, n_threads, np.int32)
        return self._labels(X, n_threads)

    def _labels(self, X: Any, n_threads: int | None) -> np.ndarray:
        block = self._read(X, n_threads)
        # A copy of the centres would take longer than one row's distances to them.
        labels = block.nearest(
            self.centers if block.reading.scale == 1 else self._centers_for(block)
        )
        return labels if labels.min() >= 0 else self._assign(X, n_threads)[0]

    def assign(self, X: Any, n_threads: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Each row's label, and its distance to that centre."""
        if rows := as_chunked(X):
            distances = self._over_chunks(rows, self._distances, n_threads, np.float64)
            return self.predict(X, n_threads), distances
        return self._assign(X, n_threads)

    def _assign(self, X: Any, n_threads: int | None) -> tuple[np.ndarray, np.ndarray]:
        def measure(block: Block, centers: np.ndarray) -> np.ndarray:
            labels = block.nearest(centers)
            distances = (
                np.sqrt(block.distances(centers, np.maximum(labels, 0))) / block.reading.scale
            )
            return np.array([labels, distances]).T

        labels, distances = self._measure(self._read(X, n_threads), measure).T
        return labels.astype(np.int32), distances

    def _distances(self, X: Any, n_threads: int | None) -> np.ndarray:
        return self._assign(X, n_threads)[1]

    def inertia(self, X: Any, weights: Any = None, n_threads: int | None = None) -> float:
        if rows := as_chunked(X):
            costs = self._over_chunks(rows, self._distances, n_threads, np.float64)
            costs = costs if weights is None else np.asarray(costs)  # Beside the weights
        else:
            costs = self._distances(X, n_threads)
        weights, unit = check_weights(weights, costs.shape[0])
        with np.errstate(over="ignore"):
            costs *= costs if weights is None else costs * weights
            return float(costs.sum()) * unit

    def transform(self, X: Any, n_threads: int | None = None) -> np.ndarray:
        """Each row's distance to each centre: in float32 if both are, else in float64."""
        if rows := as_chunked(X):
            dtype = self._distance_type(rows)
            return self._over_chunks(rows, self._pairwise, n_threads, dtype, len(self.centers))
        return self._pairwise(check_matrix(X), n_threads)

    def _pairwise(self, X: Any, n_threads: int | None) -> np.ndarray:
        dtype = self._distance_type(X)
        return self._measure(
            self._read(X, n_threads), lambda block, centers: block.pairwise(centers, True, dtype)
        )

    def _distance_type(self, X: Any) -> type:
        return np.float32 if X.dtype == self.centers.dtype == np.float32 else np.float64

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a NumPy archive of the centres and a JSON header, at exactly `path`."""
        header = {
            "format": FORMAT,
            "metric": self.metric,
            "feature_names": self.feature_names,
            "recipe": self.recipe,
        }
        with atomic_path(path) as draft, draft.open("wb") as file:
            np.savez(file, centroidal=np.array(json.dumps(header)), centers=self.centers)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        with open(path, "rb") as file:  # noqa: PTH123
            try:
                archive = np.lib.npyio.NpzFile(file, allow_pickle=False)
                header = json.loads(archive["centroidal"].item())
                if header["format"] <= FORMAT:
                    return cls._from_archive(header, archive["centers"])
            except _DAMAGE as error:
                raise ValueError(f"{path} is damaged, or is not a Centroidal model file") from error
        raise ValueError(
            f"{path} has model format {header['format']}, and this version of Centroidal reads up "
            f"to {FORMAT}: upgrade Centroidal to open it"
        )

    @classmethod
    def _from_archive(cls, header: dict[str, Any], centers: np.ndarray) -> Self:
        names, recipe = header["feature_names"], header["recipe"]
        check_choice("metric", header["metric"], CHOICES["metric"])
        centers = check_centers(centers, "centers", names and len(names))
        return cls(centers, header["metric"], names and tuple(names), recipe and dict(recipe))


_DAMAGE = (
    ValueError, KeyError, TypeError, EOFError, OSError, RuntimeError, zipfile.BadZipFile, zlib.error
)  # fmt: skip


def _on_chunk(
    method: Callable[..., np.ndarray], n_threads: int | None, chunk: np.ndarray, start: int
) -> np.ndarray:
    try:
        return method(chunk, n_threads)
    except BadRow as fault:
        raise BadRow(start + fault.args[0], fault.args[1]) from None


def as_centers(centers: Any, name: str, metric: str, width: int | None = None) -> np.ndarray:
    """The user's centres, checked, and of unit length for the cosine metric."""
    centers = check_centers(centers, name, width)
    if metric == "cosine":
        block = as_block(centers, Reading(cosine=True))
        if fault := block.first_fault():
            raise ValueError(f"{name} has only zeros in row {fault[0]}, which has no direction")
        # Centres that are unit already keep their bits, and so their labels.
        off = np.abs(block.rows.factors - 1) > 4 * np.finfo(centers.dtype).eps
        centers[off] = block.take(np.flatnonzero(off))
    return centers

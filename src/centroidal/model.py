"""A fitted model: its centres, what it says of new rows, and its file."""

import dataclasses
import functools
import json
import math
import os
import zipfile
import zlib
from typing import Any, Self

import numpy as np

from centroidal.blocks.block import Block, Reading
from centroidal.blocks.convert import as_block
from centroidal.checks import check_centers, check_matrix, check_weights
from centroidal.engine.dataset import refuse_row
from centroidal.engine.options import CHOICES, check_choice
from centroidal.engine.units import scale_for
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

    @functools.cached_property
    def _exact(self) -> tuple[np.ndarray, float]:
        return np.array(self.centers, np.float64, order="C"), float(np.abs(self.centers).max())

    def _read(self, X: Any, n_threads: int | None) -> tuple[Block, np.ndarray]:
        """The rows and the centres, in units that suit the centres."""
        centers, peak = self._exact
        cosine = self.metric == "cosine"
        reading = Reading(
            cosine, self.recipe is not None and not cosine, n_threads, scale_for(peak)
        )
        block = as_block(check_matrix(X, width=centers.shape[1]), reading)
        return block, centers if reading.scale == 1 else centers * reading.scale

    def _inspect(self, block: Block, centers: np.ndarray) -> tuple[Block, np.ndarray]:
        """Refuse bad rows, and change to units that suit the rows too."""
        if block.extent[0] == math.inf and (fault := block.first_fault()):
            refuse_row(*fault)
        exact, peak = self._exact
        plain = block if block.reading.scale == 1 else block.rescaled(1.0)
        scale = scale_for(max(plain.extent[0], peak))
        return (
            (block, centers)
            if scale == block.reading.scale
            else (block.rescaled(scale), exact * scale)
        )

    def predict(self, X: Any, n_threads: int | None = None) -> np.ndarray:
        block, centers = self._read(X, n_threads)
        labels = block.nearest(centers)
        if labels.min() < 0:
            block, centers = self._inspect(block, centers)
            labels = np.where(labels < 0, block.nearest(centers), labels)
        return labels

    def assign(self, X: Any, n_threads: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Each row's label, and its distance to that centre."""
        block, centers = self._inspect(*self._read(X, n_threads))
        labels = block.nearest(centers)
        return labels, np.sqrt(block.distances(centers, labels)) / block.reading.scale

    def inertia(self, X: Any, weights: Any = None, n_threads: int | None = None) -> float:
        block, centers = self._inspect(*self._read(X, n_threads))
        weights, unit = check_weights(weights, block.n)
        costs, scale = block.distances(centers, block.nearest(centers)), block.reading.scale
        return float((costs if weights is None else costs * weights).sum()) / scale * unit / scale

    def transform(self, X: Any, n_threads: int | None = None) -> np.ndarray:
        """Each row's distance to each centre: in float32 if both are, else in float64."""
        X = check_matrix(X)
        block, centers = self._inspect(*self._read(X, n_threads))
        single = X.dtype == self.centers.dtype == np.float32
        return block.pairwise(centers, root=True, dtype=np.float32 if single else np.float64)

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

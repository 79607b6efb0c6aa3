"""What dense and sparse blocks have in common."""

import abc
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from centroidal.blocks import threads
from centroidal.kernels.ledger import own_distances
from centroidal.kernels.rows import NO_FLOATS, extent, rows_of
from centroidal.kernels.vector import LANES

Allocate = Callable[[Any, Any], np.ndarray]  # As `np.empty(shape, dtype)`


def aligned_empty(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """An array that starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size < 4096 and len(shape) == 1:
        return np.empty(shape, dtype)
    raw = np.empty(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


class Reading(NamedTuple):
    """How a matrix is to be read."""

    cosine: bool = False
    gaps: bool = False
    n_threads: int | None = None
    scale: float = 1.0
    allocate: Allocate = aligned_empty  # For what grows with the number of rows


class Assigner(Protocol):
    """Labels a block's rows pass after pass. Whatever it remembers only saves work."""

    def assign(self, centers: np.ndarray, ranks: np.ndarray, labels: np.ndarray) -> None:
        """Update `labels`, which hold the last call's result. The lowest rank wins a tie."""


class Block(abc.ABC):
    """Rows in memory. Centres, distances and rows taken from it are float64, in scaled units."""

    rows: Any  # As the kernels take them
    row_work: float  # Nanoseconds to visit one row

    def __init__(self, matrix: Any, reading: Reading, spare: int) -> None:
        self.matrix, self.reading = matrix, reading
        self.n, self.d = matrix.shape
        self.spare = spare  # Bytes that may go to saving work

    def __reduce__(self) -> tuple[Any, ...]:
        """A block travels as its rows. All else is worked out again."""
        return type(self), (self.matrix, self.reading, self.spare)

    def run(self, count: int, work: float, kernel: Callable[..., Any], *args: Any) -> list[Any]:
        return threads.run(self.reading.n_threads, count, work, kernel, *args)

    def over_rows(self, kernel: Callable[..., Any], *args: Any, visits: float = 1) -> None:
        self.run(self.n, self.n * self.row_work * visits, kernel, self.rows, *args)

    def _scale_to_unit_length(self, inverse_lengths: Callable[..., None]) -> None:
        factors = self.reading.allocate((self.n,), np.float64)
        self.over_rows(inverse_lengths, factors)
        self.rows = self.rows._replace(factors=factors)

    def rescaled(self, scale: float) -> Self:
        return type(self)(self.matrix, self.reading._replace(scale=scale), self.spare)

    @functools.cached_property
    def extent(self) -> tuple[float, float]:
        """The largest magnitude (infinite if a value is bad), and the lowest bit in any value."""
        if self.reading.cosine:
            return 1.0 if self.first_fault() is None else math.inf, 2.0**-76
        values = rows_of(
            self._stored().reshape(1, -1), self.reading.scale, NO_FLOATS, self.reading.gaps
        )
        parts = self.run(-(-values.width // LANES), values.width / 4, extent, values)
        return max(part[0] for part in parts), min(part[1] for part in parts)

    def first_fault(self) -> tuple[int, np.ndarray] | None:
        """The first row that cannot be clustered, and its values."""
        usable = np.isfinite(self.rows.factors) if self.reading.cosine else self._finite_rows()
        if usable.all():
            return None
        row = int(usable.argmin())
        return row, self._raw_row(row)

    def distances(self, centers: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Each row's squared distance to the centre that it is labelled with."""
        out = np.empty(self.n)
        self.over_rows(own_distances, self.prepare(centers), labels, out)
        return out

    def nearest(self, centers: np.ndarray) -> np.ndarray:
        """Each row's label: -1 where no distance is finite. The centres may be float32."""
        labels = np.empty(self.n, np.int32)
        self.assigner().assign(centers, np.arange(len(centers)), labels)
        return labels

    def subset(self, indices: np.ndarray | slice) -> Self:
        """Some of the rows, as a block in memory."""
        matrix = self.matrix[indices]
        return type(self)(matrix, self.reading._replace(allocate=aligned_empty), 4 * matrix.size)

    @abc.abstractmethod
    def _stored(self) -> np.ndarray: ...

    @abc.abstractmethod
    def _finite_rows(self) -> np.ndarray: ...

    @abc.abstractmethod
    def _raw_row(self, row: int) -> np.ndarray: ...

    @abc.abstractmethod
    def prepare(self, centers: np.ndarray) -> Any:
        """The centres as this kind of block's kernels take them."""

    @abc.abstractmethod
    def assigner(self) -> Assigner: ...

    @abc.abstractmethod
    def take(self, indices: np.ndarray) -> np.ndarray:
        """Rows as a dense matrix, with any gaps filled, fit to be centres."""

    @abc.abstractmethod
    def pairwise(
        self, centers: np.ndarray, root: bool = False, dtype: Any = np.float64
    ) -> np.ndarray:
        """Squared distances from all rows to all centres; with `root`, unscaled distances."""

    @abc.abstractmethod
    def distances_from(self, indices: np.ndarray) -> np.ndarray:
        """Squared distances from a few rows, one to a line, to all rows."""

"""How much memory a job may use, and arrays that live in temporary files beyond it."""

import contextlib
import contextvars
import functools
import math
import mmap
import os
import tempfile
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from centroidal.blocks.block import round_up

_SLAB_BYTES = 2**28
_limit: contextvars.ContextVar[int | None] = contextvars.ContextVar("limit", default=None)
_mappings: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()
_mappings_lock = threading.Lock()


@contextlib.contextmanager
def memory_limit(size: float | None) -> Iterator[None]:
    """Within this block, stream mapped arrays whose fit would need over `size` bytes.

    None is the default: half of what the machine or the container has.
    """
    if size is not None and not (isinstance(size, int | float) and 1 <= size < math.inf):
        raise ValueError(f"the memory limit must be a number of bytes, 1 or more; got {size!r}")
    token = _limit.set(None if size is None else int(size))
    try:
        yield
    finally:
        _limit.reset(token)


def budget() -> int:
    return _limit.get() or _available() // 2


@functools.cache
def _available() -> int:
    import psutil  # Most fits never ask.

    total = psutil.virtual_memory().total
    with contextlib.suppress(OSError, ValueError):
        return min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return total


def row_bytes(matrix: Any) -> int:
    """What a row needs during a fit: itself, as much again, and its label and bounds."""
    return 2 * matrix.shape[1] * max(matrix.dtype.itemsize, 4) + 64


def slabs(n: int, bytes_each: int = 64) -> Iterator[slice]:
    """Cut `n` rows into runs that are small beside the budget, releasing pages after each."""
    step = max(min(_SLAB_BYTES, budget() // 8) // bytes_each, 64)
    for start in range(0, n, step):
        yield slice(start, min(start + step, n))
        release()


def release() -> None:
    """Hand mapped pages back to the system's cache, once the process holds half its budget."""
    if not _mappings or not hasattr(mmap, "MADV_DONTNEED"):
        return
    import psutil

    if psutil.Process().memory_info().rss > budget() // 2:
        with _mappings_lock:
            mappings = [mapping for mapping in _mappings if not mapping.closed]
        for mapping in mappings:
            mapping.madvise(mmap.MADV_DONTNEED)


def mapped_root(array: Any) -> Any:
    """The array, mapped from a file, of which this one is a view; or None."""
    while isinstance(array, np.ndarray):
        if isinstance(array.base, mmap.mmap):
            return array
        array = array.base
    return None


def track(array: np.ndarray) -> None:
    """Let `release` reach a mapped array, unless its pages may hold edits that its file lacks."""
    root = mapped_root(array)
    if getattr(root, "mode", "c") != "c":
        with _mappings_lock:
            _mappings.add(root.base)


def scratch_folder() -> str:
    """TMPDIR if it is set, else /var/tmp: many systems keep /tmp in memory."""
    on_disk = "TMPDIR" not in os.environ and os.access("/var/tmp", os.W_OK)
    return "/var/tmp" if on_disk else tempfile.gettempdir()


def _spilled(size: int) -> np.ndarray:
    """Bytes in a file that has no name, and so goes with them, however the process ends."""
    folder = scratch_folder()
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            # On a full disk, a write to a page that was not reserved would kill the process.
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(file.fileno(), 0, size)
            else:
                file.writelines(bytes(2**20) for _ in range(0, size, 2**20))
                file.flush()
            track(mapped := np.memmap(file, np.uint8, "r+", shape=size))
    except OSError as error:
        advice = "for temporary data. Set TMPDIR to a folder with more room"
        raise OSError(error.errno, f"{error.strerror}, {advice}", folder) from None
    # A page faults again after each write to disk, so fewer and larger ones are much faster.
    with contextlib.suppress(AttributeError, OSError):
        mapped_root(mapped).base.madvise(mmap.MADV_HUGEPAGE)
    return np.asarray(mapped)


class Spill:
    """Allocates arrays in temporary files. They share files, since each holds a descriptor."""

    def __init__(self) -> None:
        self._free, self._total, self._lock = np.empty(0, np.uint8), 0, threading.Lock()

    def __call__(self, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        room = round_up(size, 64)  # Each array starts on a cache line.
        with self._lock:
            if room > len(self._free):
                self._free = _spilled(max(room, self._total // 8))
            taken, self._free = self._free[:size], self._free[room:]
            self._total += room
        return taken.view(dtype).reshape(shape)


def empty(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """As `np.empty`, but in a temporary file if it would take much of the budget."""
    is_small = math.prod(shape) * np.dtype(dtype).itemsize <= budget() // 16
    return np.empty(shape, dtype) if is_small else Spill()(shape, dtype)


def take(array: Any, rows: np.ndarray) -> Any:
    """`array[rows]`. Reading one row from a file may map megabytes around it."""
    if mapped_root(array) is None:
        return array[rows]
    track(array)
    return np.concatenate([array[rows[few]] for few in slabs(len(rows), 2**21)])


def bincount(labels: np.ndarray, k: int, weights: np.ndarray | None = None) -> np.ndarray:
    """As NumPy's, which would first copy all the labels to 64 bits."""
    return functools.reduce(
        np.add,
        (
            np.bincount(labels[rows], None if weights is None else weights[rows], k)
            for rows in slabs(len(labels))
        ),
    )


def save(path: Path, array: np.ndarray) -> None:
    """Write a .npy file, a slab at a time."""
    header = np.lib.format.header_data_from_array_1_0(array) | {"fortran_order": False}
    with path.open("wb") as stream:
        np.lib.format.write_array_header_1_0(stream, header)
        for rows in slabs(len(array), array[:1].nbytes):
            stream.write(np.ascontiguousarray(array[rows]).data)

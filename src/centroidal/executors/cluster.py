"""Rows in Dask's hands. On a cluster, each block stays with a worker and tasks go to it."""

import contextlib
import copy
import functools
import math
import pickle
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import dask
import dask.array as da
import numpy as np

from centroidal.blocks.block import Block, Reading
from centroidal.blocks.convert import as_block, is_sparse
from centroidal.checks import check_matrix
from centroidal.executors import memory
from centroidal.executors.disk import DiskExecutor
from centroidal.executors.local import Executor, T

_FAN_IN = 16  # Results that one worker, or the client, merges


class _Held:
    """A piece on a worker, which may run or retry several of its tasks at once."""

    def __init__(self, piece: Any) -> None:
        self.piece, self.lock = piece, threading.Lock()
        self._arrays: list[np.ndarray] = []

    def __reduce__(self) -> tuple[Any, ...]:
        # Dask's own transport would leave arrays read-only or unaligned, and kernels compile anew.
        return _Held.unpickled, (pickle.dumps(self.piece, protocol=4),)

    @staticmethod
    def unpickled(pickled: bytes) -> "_Held":
        return _Held(pickle.loads(pickled))

    def __sizeof__(self) -> int:
        """Dask moves and spills data by its size."""
        block = getattr(self.piece, "block", self.piece)
        return block.n * memory.row_bytes(block.matrix)

    def localized(self, args: Sequence[Any]) -> list[Any]:
        """Writable copies, or the last task's equal arrays: caches know centres by identity."""

        def local(arg: Any) -> Any:
            if isinstance(arg, np.ndarray):
                for known in self._arrays:
                    if known.dtype == arg.dtype and np.array_equal(known, arg):
                        return known
            return copy.deepcopy(arg)

        args = [local(arg) for arg in args]
        self._arrays = [arg for arg in args if isinstance(arg, np.ndarray)]
        return args


def _run(task: Callable[..., Any], keep: Any, held: _Held, *item: Any, args: list[Any]) -> Any:
    with held.lock:
        return keep(task(held.piece, *held.localized([*item, *args])))


class DaskExecutor:
    """Pieces as futures. The scheduler knows how each was made, so it can remake a lost one."""

    def __init__(self, client: Any, pieces: list[Any]) -> None:
        self.client, self.pieces = client, pieces

    def _submit(
        self, task: Callable[..., Any], args: tuple[Any, ...], each: Sequence[Any] | None, keep: Any
    ) -> list[Any]:
        # As a task's result, the centres go to each worker once, not with each of its blocks.
        common = self.client.submit(functools.partial(list, args), key=f"args-{uuid.uuid4()}")
        run, items = functools.partial(_run, task, keep), [] if each is None else [each]
        name = task.__name__.strip("_")
        return self.client.map(run, self.pieces, *items, args=common, key=name, pure=False)

    def map(self, task: Callable[..., T], *args: Any, each: Sequence[Any] | None = None) -> list[T]:
        # A result is copied, since it may be part of a cache that the next task changes.
        return self.client.gather(self._submit(task, args, each, copy.deepcopy))

    def reduce(
        self,
        merge: Callable[[T, T], T],
        task: Callable[..., T],
        *args: Any,
        each: Sequence[Any] | None = None,
    ) -> T:
        results = self._submit(task, args, each, copy.deepcopy)
        merge_all = functools.partial(functools.reduce, merge)
        while len(results) > _FAN_IN:
            groups = [results[at : at + _FAN_IN] for at in range(0, len(results), _FAN_IN)]
            results = self.client.map(merge_all, groups, key="merge", pure=False)
        return merge_all(self.client.gather(results))

    def derive(
        self, task: Callable[..., Any], *args: Any, each: Sequence[Any] | None = None
    ) -> "DaskExecutor":
        return DaskExecutor(self.client, self._submit(task, args, each, _Held))


@contextlib.contextmanager
def _counting_within(chunk: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{error} (counting rows from the start of chunk {chunk})") from None


def _checked(chunk: Any, number: int) -> np.ndarray:
    if is_sparse(chunk):
        raise ValueError("X has sparse chunks: compute it into one sparse matrix, or make it dense")
    if not len(chunk):
        return np.empty(chunk.shape, np.float32)
    with _counting_within(number):
        return check_matrix(chunk)


def _on_worker(reading: Reading, chunk: Any, number: int) -> _Held:
    return _Held(as_block(_checked(chunk, number), reading))


def _here(reading: Reading, spills: bool, chunk: Any, number: int) -> Block:
    chunk = _checked(chunk, number)
    if spills:
        chunk, computed = reading.allocate(chunk.shape, chunk.dtype), chunk
        chunk[:] = computed
        memory.release()
    return as_block(chunk, reading)


def _apply(
    function: Callable[[np.ndarray, int], np.ndarray],
    nothing: np.ndarray,
    chunk: Any,
    place: np.ndarray,
) -> np.ndarray:
    number, start = place[0]
    if not len(chunk := _checked(chunk, int(number))):
        return nothing
    with _counting_within(int(number)) if math.isnan(start) else contextlib.nullcontext():
        return function(chunk, 0 if math.isnan(start) else int(start))


class DaskRows:
    """A Dask array or frame, whose chunks may be empty or of unknown length."""

    def __init__(self, X: Any) -> None:
        array = X.to_dask_array() if hasattr(X, "to_dask_array") else X
        if array.ndim != 2 or not array.shape[1] > 0:
            raise ValueError(
                f"X must have rows, and a known number of columns; got shape {array.shape}"
            )
        self.array = array if array.numblocks[1] == 1 else array.rechunk({1: -1})
        self.width, self.dtype = array.shape[1], array.dtype

    def _loaded(self, load: Callable[..., Any], *args: Any) -> list[Any]:
        later = dask.delayed(functools.partial(load, *args))
        return [later(chunk, at) for at, chunk in enumerate(self.array.to_delayed().ravel())]

    def blocks(self, reading: Reading) -> Executor:
        client: Any = getattr(dask.base.get_scheduler(collections=[self.array]), "__self__", None)
        if hasattr(client, "gather"):
            return DaskExecutor(client, client.compute(self._loaded(_on_worker, reading)))
        # The local scheduler computes each chunk once. An unknown length may be any.
        spills = not self.array.shape[0] * memory.row_bytes(self.array) <= memory.budget()
        reading = reading._replace(allocate=memory.Spill()) if spills else reading
        return DiskExecutor(list(dask.compute(*self._loaded(_here, reading, spills))))

    def map(
        self, function: Callable[[np.ndarray, int], np.ndarray], dtype: Any, *width: int
    ) -> da.Array:
        lengths, nothing = self.array.chunks[0], np.empty((0, *width), dtype)
        places = np.column_stack([np.arange(len(lengths)), np.cumsum([0, *lengths[:-1]])])
        return da.blockwise(
            functools.partial(_apply, function, nothing),
            "ik" if width else "i",
            self.array,
            "ij",
            da.from_array(places, (1, 2)),
            "il",
            new_axes=dict(zip("k", width, strict=False)),
            adjust_chunks={"i": lengths},
            align_arrays=False,
            concatenate=True,
            meta=nothing,
            token="centroidal",
        )

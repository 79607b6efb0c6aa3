"""Running the command's fit on a Dask cluster, whose workers read the rows from a shared file."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from centroidal.executors import memory

try:
    import dask
    import dask.array as da
    import distributed
except ImportError:
    raise ValueError("--scheduler needs Dask: pip install 'centroidal[dask]'") from None


@contextlib.contextmanager
def connected(address: str) -> Iterator[None]:
    try:
        client = distributed.Client(address)
    except (OSError, ValueError) as error:
        raise ValueError(f"Cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        try:
            client.wait_for_workers(1, dask.config.get("distributed.comm.timeouts.connect"))
        except TimeoutError:
            raise ValueError(f"The scheduler at {address} has no workers.") from None
        try:
            yield
        except (distributed.KilledWorker, distributed.CancelledError) as error:
            raise ValueError(f"The cluster at {address} could not finish: {error}") from None


class _SharedFile:
    """A .npy file, of which a worker reads just the rows that it is asked for."""

    def __init__(self, path: Path, like: np.ndarray) -> None:
        self.path, self.shape, self.dtype, self.ndim = path.resolve(), like.shape, like.dtype, 2

    def __getitem__(self, rows: Any) -> np.ndarray:
        try:
            return np.array(np.load(self.path, mmap_mode="r").reshape(self.shape)[rows])
        except OSError as error:
            raise ValueError(
                f"A worker cannot read {self.path} ({error.strerror}). Workers must see a .npy "
                "input at the same path; for a table, set TMPDIR to a folder that they share."
            ) from None


@contextlib.contextmanager
def shared(X: np.ndarray) -> Iterator[da.Array]:
    """The rows as a Dask array. Unless they are a whole .npy file, they are written to one."""
    root = memory.mapped_root(X)
    with tempfile.TemporaryDirectory(prefix="centroidal-", dir=memory.scratch_folder()) as folder:
        path = Path(getattr(root, "filename", None) or Path(folder, "rows.npy"))
        if not path.exists():
            memory.save(path, X)
        yield da.from_array(_SharedFile(path, X), ("auto", -1), name=False, meta=np.ndarray)


def fetched(labels: Any) -> np.ndarray:
    """Lazy labels, brought here a chunk at a time."""
    client, here = distributed.get_client(), memory.empty(labels.shape, labels.dtype)
    start = 0
    for future in client.compute(list(labels.to_delayed())):
        chunk = future.result()
        here[start : start + len(chunk)] = chunk
        start += len(chunk)
        memory.release()
    return here

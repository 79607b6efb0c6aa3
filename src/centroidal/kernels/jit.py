"""How functions are compiled: lazily, without the GIL, and cached on disk where that is allowed."""

import contextlib
import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache

Compiled = Callable[..., Any]

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
# Without reference counts, passing an array or taking a view of it costs nothing.
_INNER: Any = _OPTIONS | {"no_cpython_wrapper": True, "_nrt": False}
INLINE: Any = _INNER | {"forceinline": True}
# A count that starts from a plain 0 has its callees compiled twice: for that literal as well.
ZERO: Any = np.int64(0)


@functools.cache
def _sources_digest() -> str:
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


class _PackageCache(FunctionCache):
    """Numba's cache, made stale by an edit to any kernel file: kernels inline each other."""

    def __init__(self, function: Compiled) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = _sources_digest()

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError):  # A full disk costs a recompilation, not the fit.
            super().save_overload(signature, compiled)


def kernel(function: Compiled) -> Compiled:
    """Compile a function that Python calls. It may allocate arrays."""
    dispatcher: Any = numba.njit(**_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # No folder is writable: compile in each process.
        dispatcher._cache = _PackageCache(function)
    return dispatcher


def helper(function: Compiled) -> Compiled:
    """Compile a function that only kernels call. It cannot allocate or return arrays."""
    return numba.njit(**_INNER)(function)


def inline(function: Compiled) -> Compiled:
    """Compile a helper into its callers, so that its vectors stay in registers."""
    return numba.njit(**INLINE)(function)


@numba.njit(**(_INNER | {"_nrt": True}))
def scratch(size: int) -> np.ndarray:
    """A kernel's float32 array that starts on a cache line, so that no vector straddles two."""
    raw = np.empty(size + 16, np.float32)
    start = -np.int64(raw.ctypes.data) % 64 // 4
    return raw[start : start + size]

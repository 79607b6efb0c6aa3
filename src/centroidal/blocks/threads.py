"""Sharing one kernel's rows among threads. Kernels are serial and release the GIL."""

import collections
import contextlib
import functools
import itertools
import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

# In nanoseconds of one core. Less work than this is not worth waking a thread for,
INLINE_WORK = 150_000
# and more than this in one call would keep Ctrl-C waiting.
CALL_WORK = 50_000_000


@functools.cache
def _pool(pid: int) -> ThreadPoolExecutor:
    """One pool for each process: a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(1024, "centroidal")


@functools.cache
def _container_quota() -> float:
    with contextlib.suppress(OSError, ValueError):
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return math.ceil(int(quota) / int(period))
    return math.inf


def default_threads() -> int:
    """The cores that this process may use, within OMP_NUM_THREADS."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    limit = int(asked) if asked.isdecimal() and int(asked) else math.inf
    return int(min(cores or 1, limit, _container_quota()))


def run(
    threads: int | None, count: int, work: float, kernel: Callable[..., Any], *args: Any
) -> list[Any]:
    """Call `kernel(*args, start, stop)` over `range(count)`. Returns the results in any order.

    `work` is a rough total in nanoseconds. It decides how the range is cut, never a result.
    """
    if work < INLINE_WORK:
        return [kernel(*args, 0, count)]
    threads = min(threads or default_threads(), count, int(2 * work / INLINE_WORK))
    pieces = max(min(8 * threads, int(work / INLINE_WORK)), threads, int(work / CALL_WORK))
    pieces = min(pieces, count)
    edges = [count * piece // pieces for piece in range(pieces + 1)]
    calls: collections.deque[Callable[[], Any]] = collections.deque(
        functools.partial(kernel, *args, start, stop) for start, stop in itertools.pairwise(edges)
    )
    helpers = [_pool(os.getpid()).submit(_drain, calls) for _ in range(threads - 1)]
    try:
        results = _drain(calls)
    finally:
        calls.clear()  # After an interrupt, the helpers only finish what they have begun.
        theirs = [helper.result() for helper in helpers if not helper.cancel()]
    return list(itertools.chain(results, *theirs))


def _drain(calls: collections.deque[Callable[[], Any]]) -> list[Any]:
    results: list[Any] = []
    while True:
        try:
            call = calls.popleft()
        except IndexError:
            return results
        results.append(call())

"""Measuring a call in a process of its own, and laying out the results."""

import multiprocessing
import os
import platform
import re
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from importlib import metadata
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np

from benchmarks.workloads import Unavailable

THREADS = 2
LIBRARIES = "centroidal numba numpy scikit-learn scikit-learn-intelex faiss-cpu superkmeans"
AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2"}


def _cpu_info():
    path = Path("/proc/cpuinfo")
    return path.read_text() if path.exists() else ""


def describe_machine():
    name = re.search(r"model name\s*: (.*)", _cpu_info())
    features = [flag for flag in ("avx2", "avx512f", "avx512_vnni") if flag in _cpu_info()]
    versions = ", ".join(f"{library} {metadata.version(library)}" for library in LIBRARIES.split())
    return (
        f"Measured on {THREADS} threads of {name[1] if name else platform.machine()} "
        f"({', '.join(features)}), with Python {platform.python_version()}, {versions}."
    )


class Measure:
    """Calls a function in a fresh process. `env` adds to that process's environment."""

    def __init__(self, only, images):
        self.only, self.images = only, images

    def chosen(self, workloads):
        return [name for name in workloads if re.search(self.only, name)]

    def __call__(self, function, *args, env=None):
        settings = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS_")}
        if "avx512f" in _cpu_info():
            settings["OPENBLAS_CORETYPE"] = "SkylakeX"  # faiss's OpenBLAS misjudges new processors.
        settings |= {"OMP_NUM_THREADS": str(THREADS)} | (env or {})
        spawn = multiprocessing.get_context("spawn")
        with (
            mock.patch.dict(os.environ, settings, clear=True),
            ProcessPoolExecutor(1, spawn) as pool,
        ):
            try:
                result = pool.submit(function, *args).result()
            except Unavailable as reason:
                print(*args, f"skipped: {reason}", file=sys.stderr)
                return None
        print(*args, str(result)[:150], file=sys.stderr)
        return result

    def save(self, figure, name, caption):
        """Store a chart, and return the Markdown that shows it."""
        if self.images:
            figure.savefig(self.images / name, dpi=110)
        return f"![{caption}](images/{name})"


class Timing(NamedTuple):
    seconds: float
    megabytes: float  # Growth of the peak resident size during the calls
    sse: float = 0.0


def _status(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def timed(call, budget=2.0, most=200):
    """The least time of several calls, which leaves out compiling, and the last call's result.

    A call that takes over twice the budget, in seconds, is made once.
    """
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before, times = _status("VmRSS"), []
    while (
        not times
        or (len(times) < most and sum(times) < budget)
        or len(times) == 1 > times[0] / budget / 2
    ):
        result = None
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return Timing(min(times), _status("VmHWM") - before), result


def sse(X, centers, labels):
    X, centers, labels = np.asarray(X), np.asarray(centers, np.float64), np.ravel(labels)
    pieces = np.array_split(np.arange(len(X)), 1 + X.size // 2**20)
    return float(sum(((X[rows] - centers[labels[rows]]) ** 2).sum() for rows in pieces))


def duration(seconds):
    if seconds is None:
        return "–"
    for unit, size in ("s", 1), ("ms", 1e-3), ("µs", 1e-6):
        if seconds >= size or unit == "µs":
            return f"{seconds / size:.{3 if seconds < 999.5 * size else 4}g} {unit}"
    raise AssertionError


def ratio(value):
    return f"**{value:.1f}×**" if value >= 1 else f"**{value:.2f}× (slower)**"


def geometric_mean(values):
    return statistics.geometric_mean(values) if values else float("nan")


def table(header, rows):
    lines = [header, ["---"] + ["---:"] * (len(header) - 1), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)

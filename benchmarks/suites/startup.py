import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.harness import duration, table
from benchmarks.workloads import blobs

TITLE = "Start-up"
METHOD = """
Whole processes that fit 5,000 × 4 rows from a `.npy` file at k = 8. The first run after installing
compiles the kernels that it needs; later ones, the best of five here, load them from a cache.
"""
SCRIPT = "import numpy; from {} import KMeans; KMeans(8).fit(numpy.load('rows.npy'))"
COMMANDS = {
    "`centroidal fit`": ["-m", "centroidal", "fit", "rows.npy", "-k", "8"],
    "A script with `centroidal.KMeans`": ["-c", SCRIPT.format("centroidal")],
    "A script with scikit-learn's": ["-c", SCRIPT.format("sklearn.cluster")],
}


def launch(name):
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "rows.npy"), blobs(5000, 4, 8))
        env, times = os.environ | {"NUMBA_CACHE_DIR": folder}, []
        for _ in range(6):
            start = time.perf_counter()
            command = [sys.executable, *COMMANDS[name]]
            subprocess.run(command, cwd=folder, env=env, check=True, capture_output=True)
            times.append(time.perf_counter() - start)
    return [duration(times[0]), duration(min(times[1:]))]


def run(measure):
    rows = [[name, *measure(launch, name)] for name in measure.chosen(COMMANDS)]
    return table(["Process", "First run", "Later runs"], rows)

import os
import subprocess
import sys
import tempfile
import time

import duckdb

from benchmarks.harness import duration, ratio, table
from benchmarks.workloads import blobs

TITLE = "From CSV to labelled CSV"
METHOD = """
Whole processes, with warm caches, on 10 columns of blobs written with four decimals. Both
standardise the columns, fit k = 8 with their defaults, and write every row with its cluster and
distance. The script uses pandas and scikit-learn. Memory is the peak resident size.
"""
SCRIPT = """
import pandas
from sklearn.cluster import KMeans
from sklearn.preprocessing import StandardScaler

rows = pandas.read_csv("in.csv")
X = StandardScaler().fit_transform(rows)
model = KMeans(8, random_state=0).fit(X)
rows.assign(cluster=model.labels_, distance=model.transform(X).min(axis=1)).to_csv(
    "out.csv", index=False
)
"""
OURS = ["-m", "centroidal", "fit", "in.csv", "-k", "8", "-o", "out.csv"]
SIZES = {"200 rows": (200, 5), "5,000,000 rows": (5_000_000, 1)}  # Rows, and runs of the script


def write_table(n, folder):
    with duckdb.connect() as db:
        db.register("blobs", {f"m{j}": x for j, x in enumerate(blobs(n, 10, 8).T)})
        db.sql("SELECT round(COLUMNS(*), 4) AS '\\0' FROM blobs").write_csv(f"{folder}/in.csv")


def launch(arguments, folder, runs):
    """The least time of several runs, and that run's peak memory in megabytes."""
    results = []
    for _ in range(runs):
        start = time.perf_counter()
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = subprocess.Popen([sys.executable, *arguments], cwd=folder, **quiet)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise RuntimeError(f"{arguments} failed")
        results.append((time.perf_counter() - start, usage.ru_maxrss / 1024))
    return min(results)


def run(measure):
    rows = []
    for name in measure.chosen(SIZES):
        n, runs = SIZES[name]
        with tempfile.TemporaryDirectory() as folder:
            measure(write_table, n, folder)
            ours, our_memory = measure(launch, OURS, folder, runs + 1)  # The first may compile.
            theirs, their_memory = measure(launch, ["-c", SCRIPT], folder, runs)
        memories = [f"{megabytes:,.0f} MB" for megabytes in (our_memory, their_memory)]
        rows.append([name, duration(ours), duration(theirs), ratio(theirs / ours), *memories])
    return table(["Table", "Centroidal", "Script", "Speed-up", "Our memory", "Its memory"], rows)

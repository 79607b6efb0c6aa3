import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.harness import THREADS, duration, ratio, table
from benchmarks.workloads import Unavailable

TITLE = "Disk and Dask"
METHOD = """
On disk: `centroidal fit FILE -k 256 --memory 2GB -o labels.npy`, on blobs, timed once as a whole
process. Its own memory is the peak of its anonymous pages; the resident size adds mapped pages of
files, which the system may take back. The file is in the system's cache as far as that has room.
The fit to compare is the default one in memory, with the same seed, on as many of the rows as
17 GB can fit. Both SSEs are over all rows.

On Dask: a scheduler and two worker processes of one thread each, on loopback, with the rows in the
workers' memory beforehand. 20 passes from one start with `tol=0`, and a label for every row.
"""
K, PASSES, PARTS = 256, 20, 64
FILES = {
    "8 GB .npy, 15.6M × 128 float32": (15_625_000, 128),
    "8 GB Parquet folder, 500M × 2 float64": (500_000_000, 2),
}
ON_DASK = {"20M × 16 float64, k = 100": (20_000_000, 16, 100)}


def part(number, rows, d, k, dtype, spread):
    """Rows of one mixture of blobs, whichever the part."""
    middles = np.random.default_rng(0).uniform(-100, 100, (k, d)).astype(dtype)
    rng = np.random.default_rng([1, number])
    return middles[rng.integers(k, size=rows)] + spread * rng.standard_normal((rows, d), dtype)


def write(folder, n, d):
    if d > 2:
        X = np.lib.format.open_memmap(folder / "rows.npy", "w+", np.float32, (n, d))
        for number, rows in enumerate(np.array_split(X, PARTS)):
            rows[:] = part(number, len(rows), d, K, np.float32, 50)
        return folder / "rows.npy"
    import pandas as pd

    (folder / "rows").mkdir()
    for number in range(PARTS):
        frame = pd.DataFrame(part(number, n // PARTS, d, K, np.float64, 0.5), columns=["x", "y"])
        frame.to_parquet(folder / "rows" / f"{number:02}.parquet", use_dictionary=False)
    return folder / "rows"


def parts_of(path):
    import pandas as pd

    if path.is_dir():
        return (pd.read_parquet(file).to_numpy() for file in sorted(path.iterdir()))
    return np.array_split(np.load(path, mmap_mode="r"), PARTS)


def run_command(path, memory="2GB"):
    """The seconds, the peaks of own and of resident memory in GB, and the printed result."""
    labels, printed = path.with_name("labels.npy"), path.with_name("printed.json")
    options = "-k", str(K), "--memory", memory, "-o", labels, "--json"
    start, peaks = time.perf_counter(), {"RssAnon": 0, "VmHWM": 0}
    with printed.open("w") as out:
        process = subprocess.Popen(
            [sys.executable, "-m", "centroidal", "fit", path, *options], stdout=out
        )
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            for field, size in re.findall(r"(RssAnon|VmHWM):\s*(\d+)", status):
                peaks[field] = max(peaks[field], int(size) * 1024 / 1e9)
            time.sleep(0.02)
    return time.perf_counter() - start, *peaks.values(), json.loads(printed.read_text())


def against_memory(path, n, centers):
    """The rows fitted in memory, and the command's SSE over that fit's."""
    from centroidal import KMeans
    from centroidal.executors.memory import row_bytes

    first = next(iter(parts_of(path)))
    X, filled = np.empty((min(n, int(17e9) // row_bytes(first)), first.shape[1]), first.dtype), 0
    for rows in parts_of(path):
        X[filled : filled + len(rows)] = rows[: max(len(X) - filled, 0)]
        filled += len(rows)
    models = KMeans.from_centers(centers), KMeans(K, random_state=0).fit(X)
    ours, theirs = np.sum([[model.score(rows) for model in models] for rows in parts_of(path)], 0)
    return len(X), ours / theirs


def on_disk(workload):
    from centroidal.executors.memory import scratch_folder

    n, d = FILES[workload]
    with tempfile.TemporaryDirectory(dir=scratch_folder()) as folder:
        path = write(Path(folder), n, d)
        *costs, printed = run_command(path)
        return *costs, printed["iterations"], *against_memory(path, n, printed["centers"])


def on_dask(library, n, d, k):
    """The seconds that the passes take, after a small fit has loaded the library."""
    import dask
    import dask.array as da
    from distributed import Client, wait

    from centroidal import KMeans

    if library == "dask-ml":
        try:
            from dask_ml.cluster import KMeans
        except ImportError as error:
            raise Unavailable(str(error)) from None

    def passes(X, count):
        began = time.perf_counter()
        model = KMeans(n_clusters=k, init=start, max_iter=count, tol=0).fit(X)
        if library != "memory":
            wait(dask.persist(model.labels_))
        assert model.n_iter_ == count
        return time.perf_counter() - began

    settings = n // 20, d, k, np.float64, 60
    start = part(0, *settings)[:k]
    if library == "memory":
        X = np.concatenate([part(number, *settings) for number in range(20)])
        passes(X[:100_000], 3)
        return passes(X, PASSES)
    workers = {"n_workers": THREADS, "threads_per_worker": 1}
    with Client(host="127.0.0.1", dashboard_address="127.0.0.1:0", **workers):
        parts = [dask.delayed(part)(number, *settings) for number in range(20)]
        X = da.concatenate([da.from_delayed(rows, settings[:2], np.float64) for rows in parts])
        wait(X := X.persist())
        passes(X.map_blocks(lambda rows: rows[:5000].copy(), chunks=(5000, d)), 3)
        return passes(X, PASSES)


def run(measure):
    files, clusters = [], []
    for workload in measure.chosen(FILES):
        seconds, own, resident, passes, rows, share = measure(on_disk, workload)
        memory = f"{own:.2f} GB", f"{resident:.2f} GB"
        files.append([workload, duration(seconds), passes, *memory, f"{share:.4f}", f"{rows:,}"])
    for workload in measure.chosen(ON_DASK):
        ours, peer, memory = (
            measure(on_dask, library, *ON_DASK[workload])
            for library in ("Centroidal", "dask-ml", "memory")
        )
        against = ratio(peer / ours) if peer else "–"
        times = map(duration, (ours, peer, memory))
        clusters.append([workload, *times, against, f"{ours / memory:.2f}"])
    memory = "Own memory", "Resident"
    on_files = ["File", "Time", "Passes", *memory, "SSE ÷ in memory's", "Rows fitted in memory"]
    on_clusters = ["Workload", "On Dask", "dask-ml", "In memory", "Against dask-ml", "÷ in memory"]
    return f"{table(on_files, files)}\n\n{table(on_clusters, clusters)}"

import importlib
import time

import numpy as np

from benchmarks.harness import duration, ratio, sse, table, timed
from benchmarks.workloads import LARGE, Unavailable, blobs, noise
from centroidal import KMeans, MiniBatchKMeans

TITLE = "One column, size limits and mini-batches"
METHOD = """
SSE is Centroidal's against the peer's. Size limits ask for 50 equal clusters of 20,000 × 50 rows,
with `n_init=1` for the peer. Mini-batch figures are means over three seeds. A stream is one pass
over the shuffled rows in batches of 1,024; Centroidal's ends once it has scikit-learn's final SSE.
"""


def peer(name):
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise Unavailable(f"install {name}") from error


def one_column(_):
    X, ckmeans = noise(10**6, 1).astype(np.float64), peer("ckmeans").ckmeans
    theirs, groups = timed(lambda: ckmeans(X[:, 0], 16))
    ours, model = timed(lambda: KMeans(16).fit(X))
    return theirs.seconds, ours.seconds, model.inertia_ / sum(np.var(g) * len(g) for g in groups)


def size_limits(name):
    X = noise(20_000, 50) if "noise" in name else blobs(20_000, 50, 30, 3)
    X, constrained = X.astype(np.float64), peer("k_means_constrained").KMeansConstrained
    theirs, other = timed(lambda: constrained(50, 400, 400, n_init=1, random_state=0).fit(X))
    KMeans(50, max_size=20).fit(X[:1000])  # Compiles.
    ours, model = timed(lambda: KMeans(50, min_size=400, max_size=400, random_state=0).fit(X))
    return theirs.seconds, ours.seconds, model.inertia_ / other.inertia_


def _stream(model, X):
    """The time so far and the centres, after ever more batches."""
    batches, history, start = range(0, len(X), 1024), [], time.perf_counter()
    marks = {*np.geomspace(1, len(batches), 20).astype(int), len(batches)}
    for count, first in enumerate(batches, 1):
        model.partial_fit(X[first : first + 1024])
        if count in marks:
            history.append((time.perf_counter() - start, model.cluster_centers_.copy()))
    return history


def mini_batches(name):
    workload, method = name.rsplit(", ", 1)
    (X, k), theirs = LARGE[workload](), peer("sklearn.cluster").MiniBatchKMeans
    X = np.random.default_rng(0).permutation(X)

    def history(model):
        if method == "partial_fit":
            return _stream(model, X)
        timing, _ = timed(lambda: model.fit(X), budget=0.2, most=2)
        return [(timing.seconds, model.cluster_centers_)]

    def cost(centers):
        return sse(X, centers, KMeans.from_centers(centers).predict(X))

    history(MiniBatchKMeans(k, random_state=3))  # Compiles.
    runs = []
    for seed in range(3):
        seconds, centers = history(theirs(k, random_state=seed))[-1]
        target, ours = cost(centers), history(MiniBatchKMeans(k, random_state=seed))
        reached = next((step for step in ours if cost(step[1]) <= target), ours[-1])
        runs.append((seconds, reached[0], cost(reached[1]) / target))
    return np.mean(runs, axis=0).tolist()


CASES = {
    "1M × 1, k = 16": (one_column, "ckmeans"),
    "Equal sizes, 30 blobs": (size_limits, "k-means-constrained"),
    "Equal sizes, noise": (size_limits, "k-means-constrained"),
} | {
    f"{workload}, {method}": (mini_batches, "scikit-learn")
    for method in ("fit", "partial_fit")
    for workload in LARGE
}


def run(measure):
    rows = []
    for name in measure.chosen(CASES):
        function, library = CASES[name]
        if result := measure(function, name):
            theirs, ours, share = result
            times = duration(theirs), duration(ours), ratio(theirs / ours)
            rows.append([name, library, *times, f"{share - 1:+.2%}"])
    return table(["Work", "Peer", "Its time", "Centroidal", "Speed-up", "SSE"], rows)

import csv
import functools
import time

import numpy as np

from benchmarks import peers
from benchmarks.harness import duration, sse, table
from benchmarks.peers import OURS
from benchmarks.workloads import public, public_set

TITLE = "Quality on sets with a best known SSE"
METHOD = """
88 instances of 11 public sets, from Bagirov (2008), Aloise, Hansen and Liberti (2012) and
Mussabayev and others (2023); 35 have a proven optimum. Means over three seeds. A gap below the
published value counts as 0, and an optimum is reached within 5e-5, as the values are rounded.
"""
LIBRARIES = [
    f"{OURS} fast",
    OURS,
    f"{OURS} thorough",
    "scikit-learn",
    "scikit-learn ×10",
    "bkmeans",
]
SEEDS = 3


def solve_all(library):
    rows_of = functools.cache(lambda name: public_set(name)[0])
    with public("best_known.csv").open() as file:
        instances = list(csv.DictReader(file))
    peers.default(library, rows_of("d15112"), 30, 0)  # Loads the library.
    gaps, optima, seconds = [], 0, 0.0
    for instance in instances:
        X, k = rows_of(instance["dataset"]), int(instance["k"])
        for seed in range(SEEDS):
            start = time.perf_counter()
            result = peers.default(library, X, k, seed)
            seconds += time.perf_counter() - start
            gaps.append(max(sse(X, *result) / float(instance["best_known_sse"]) - 1, 0))
            optima += instance["proven_optimal"] == "True" and gaps[-1] <= 5e-5
    return [f"{np.mean(gaps):.3%}", f"{optima / SEEDS:.1f}", duration(seconds / SEEDS)]


def run(measure):
    results = {library: measure(solve_all, library) for library in measure.chosen(LIBRARIES)}
    rows = [[library, *cells] for library, cells in results.items() if cells]
    return table(["Method", "Mean gap", "Proven optima reached", "Total time"], rows)

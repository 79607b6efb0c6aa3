from benchmarks import peers
from benchmarks.harness import AVX2, duration, ratio, table, timed
from benchmarks.peers import OURS
from benchmarks.workloads import MAIN, blobs

TITLE = "Threads, AVX2 and size"
METHOD = """
20 Lloyd passes, as above. For AVX2, Centroidal is compiled for Haswell, without the byte screen,
and scikit-learn's OpenBLAS is held to its Haswell kernel. The last table has ten times the rows.
"""
GROWING = {"× 2, k = 100": (500_000, 2, 100), "× 64, k = 256": (100_000, 64, 256)}


def fit(workload, library):
    X, k = MAIN[workload]()
    peers.lloyd(library, X[:5000], k, 3)
    return timed(lambda: peers.lloyd(library, X, k, 20))[0].seconds


def fit_blobs(n, d, k):
    X = blobs(n, d, k, 4)
    peers.lloyd(OURS, X[:5000], k, 3)
    return timed(lambda: peers.lloyd(OURS, X, k, 20), 3)[0]


def run(measure):
    rows, growth = [], []
    for workload in measure.chosen(MAIN):
        if two := measure(fit, workload, OURS):
            one = measure(fit, workload, OURS, env={"OMP_NUM_THREADS": "1"})
            ours = measure(fit, workload, OURS, env=AVX2)
            theirs = measure(fit, workload, "scikit-learn", env={"OPENBLAS_CORETYPE": "Haswell"})
            rows.append([workload, f"{one / two:.2f}×", duration(ours), ratio(theirs / ours)])
    for name in measure.chosen(GROWING):
        n, d, k = GROWING[name]
        small, large = measure(fit_blobs, n, d, k), measure(fit_blobs, 10 * n, d, k)
        factors = large.seconds / small.seconds, large.megabytes / small.megabytes
        memory = f"{large.megabytes:.0f} of {(4 * d + 64) * 10 * n / 2**20:.0f}"
        growth.append([f"{n:,} to {10 * n:,} {name}", *(f"{f:.1f}×" for f in factors), memory])
    return "\n\n".join(
        [
            table(["Workload", "Two threads against one", "AVX2", "Against scikit-learn"], rows),
            table(["Rows", "Time", "Memory", "MB, of the input's size + 64 bytes a row"], growth),
        ]
    )

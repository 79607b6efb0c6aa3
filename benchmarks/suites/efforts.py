import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from benchmarks import peers
from benchmarks.harness import duration, geometric_mean, ratio, sse, table, timed
from benchmarks.peers import OURS
from benchmarks.workloads import LARGE, blobs

TITLE = "Default fits on large data"
METHOD = """
Each library with nothing set but the seed, and a label for every row. Times and SSE are means over
three seeds, except that a fit of over 8 s is made with one. SSE is given against scikit-learn's
best of ten starts, or against faiss's where that is not run.
"""
CODEBOOK = "1M × 128 codebook, k = 16,384"
WORKLOADS = LARGE | {CODEBOOK: lambda: (blobs(10**6, 128, 3000, 8), 16_384)}
FAST, TEN = f"{OURS} fast", "scikit-learn ×10"
DEFAULTS = [OURS, "scikit-learn", "intelex", TEN]
QUICK = [FAST, "faiss", "superkmeans"]


def fit(workload, library):
    X, k = WORKLOADS[workload]()
    peers.default(
        library, X[:20_000], min(k, 100) if library.startswith(OURS) else 8, 0
    )  # Loads the library.
    runs = []
    for seed in range(3):
        timing, result = timed(
            lambda seed=seed: peers.default(library, X, k, seed), budget=1, most=3
        )
        runs.append(timing._replace(sse=sse(X, *result)))
        if timing.seconds > 8:
            break
    return timing._make(np.mean(runs, axis=0).tolist())


def run(measure):
    results = {}
    for workload in measure.chosen(WORKLOADS):
        libraries = QUICK if workload == CODEBOOK else DEFAULTS + QUICK
        found = {library: measure(fit, workload, library) for library in libraries}
        if found[FAST]:
            results[workload] = found

    def cells(found, libraries):
        base = (found.get(TEN) or found["faiss"]).sse
        timings = [found[library] for library in libraries]
        return [f"{duration(t.seconds)}, {t.sse / base - 1:+.2%}" if t else "–" for t in timings]

    defaults, quick, speedups = [], [], []
    for workload, found in results.items():
        if OURS in found:
            speedups.append(
                min(found["scikit-learn"], found["intelex"]).seconds / found[OURS].seconds
            )
            defaults.append([workload, *cells(found, DEFAULTS), ratio(speedups[-1])])
        against = [
            ratio(found[p].seconds / found[FAST].seconds) if found[p] else "–" for p in QUICK[1:]
        ]
        quick.append([workload, *cells(found, QUICK), *against])
    return "\n\n".join(
        [
            table(["Workload", *DEFAULTS, "Against the faster default"], defaults),
            f'Geometric mean: {ratio(geometric_mean(speedups))}. With `effort="fast"`:',
            table(["Workload", *QUICK, "Against faiss", "Against superkmeans"], quick),
            measure.save(chart(results), "efforts.png", "SSE against time"),
        ]
    )


def chart(results):
    styles = zip(
        DEFAULTS + QUICK,
        "osDPo^v",
        ["#0072B2", "#E69F00", "#009E73", "#D55E00", "#56B4E9", "#CC79A7", "black"],
        strict=True,
    )
    figure = Figure((12, 6), layout="constrained")
    axes = figure.subplots(2, 4).ravel()
    for library, marker, color in styles:
        for ax, (workload, found) in zip(axes, results.items(), strict=False):
            lowest = min(timing.sse for timing in found.values() if timing)
            if timing := found.get(library):
                ax.scatter(
                    timing.seconds,
                    100 * (timing.sse / lowest - 1),
                    50,
                    color,
                    marker,
                    label=library,
                )
            ax.set(xscale="log")
            ax.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
            ax.xaxis.set_major_formatter("{x:g}")
            ax.xaxis.set_minor_formatter("")
            ax.set_title(workload, fontsize=10)
    figure.supxlabel("Seconds")
    figure.supylabel("SSE above the lowest, %")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=7)
    return figure

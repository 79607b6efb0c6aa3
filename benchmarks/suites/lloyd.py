from matplotlib.figure import Figure

from benchmarks import peers
from benchmarks.harness import duration, geometric_mean, ratio, sse, table, timed
from benchmarks.peers import OURS
from benchmarks.workloads import MAIN, OTHERS, Unavailable

TITLE = "Plain Lloyd"
METHOD = """
Equal work for all: one start of random rows, `tol=0`, no subsampling, and 20 passes, or as many as
Centroidal took to converge. Each time is the best of several whole public calls, with validation,
conversion and a label for every row. Libraries draw different starts, so the SSE, recomputed in
float64, differs by chance. Memory is the growth of the peak resident size.
"""
WORKLOADS = MAIN | OTHERS
PEERS = ["scikit-learn", "Elkan", "intelex", "faiss", "faiss Super", "superkmeans"]


def count_passes(workload):
    X, k = WORKLOADS[workload]()
    options = {"init": "random", "n_init": 1, "tol": 0, "max_iter": 20, "random_state": 0}
    return peers.estimator(OURS)(k, algorithm="lloyd", **options).fit(X).n_iter_


def fit(workload, library, passes):
    X, k = WORKLOADS[workload]()
    if library == "Elkan" and len(X) * k > 5e8:
        raise Unavailable("its table of bounds would not fit in memory")
    peers.lloyd(library, X[: max(2 * k, 3000)], k, 2)  # Loads the library.
    timing, result = timed(lambda: peers.lloyd(library, X, k, passes))
    return timing._replace(sse=sse(X, *result))


def run(measure):
    rows, speedups = [], {}
    for workload in measure.chosen(WORKLOADS):
        if not (passes := measure(count_passes, workload)):
            continue
        ours, *others = (measure(fit, workload, library, passes) for library in [OURS, *PEERS])
        fastest = min(filter(None, others))
        speedups[workload] = fastest.seconds / ours.seconds
        times = [duration(timing and timing.seconds) for timing in (ours, *others)]
        memory = f"{ours.megabytes:.0f} / {fastest.megabytes:.0f}"
        rows.append(
            [workload, *times, ratio(speedups[workload]), f"{ours.sse / fastest.sse:.3f}", memory]
        )
    header = ["Workload", OURS, *PEERS, "Against the fastest", "SSE ÷ its SSE", "MB, ours / its"]
    mean = geometric_mean([speedups[name] for name in speedups if name in MAIN])
    return "\n\n".join(
        [
            table(header, [row for row in rows if row[0] in MAIN]),
            f"Geometric mean: {ratio(mean)}. Other shapes of data:",
            table(header, [row for row in rows if row[0] not in MAIN]),
            measure.save(chart(speedups), "lloyd.png", "Speed against the fastest peer"),
        ]
    )


def chart(speedups):
    figure = Figure((8, 1 + 0.3 * len(speedups)), layout="constrained")
    ax = figure.subplots()
    colors = ["#0072B2" if value >= 1 else "#D55E00" for value in speedups.values()]
    ax.bar_label(ax.barh(list(speedups), list(speedups.values()), color=colors), fmt=" %.1f×")
    ax.axvline(1, color="black", linewidth=0.8)
    ax.set(xlabel="Times as fast as the fastest peer", title="Lloyd passes from one start")
    ax.invert_yaxis()
    ax.margins(x=0.1, y=0.02)
    ax.spines[["top", "right"]].set_visible(False)
    return figure

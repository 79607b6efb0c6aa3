from benchmarks.harness import duration, ratio, table, timed
from benchmarks.workloads import blobs, public_set

TITLE = "Choosing k"
METHOD = """
`choose_k` with default settings, stability and the final fit included, beside a scikit-learn fit at
every k of the same range, scored by Calinski-Harabasz (its silhouette would take far longer). Then
the exact silhouette of one labelling.
"""
SWEEPS = {
    "a3, 7,500 × 2, 50 clusters": lambda: public_set("a3")[0],
    "blobs 1M × 16, 7 clusters": lambda: blobs(1_000_000, 16, 7),
}
SILHOUETTES = {"silhouette of 50,000 × 16": lambda: blobs(50_000, 16, 10)}


def our_sweep(name):
    from centroidal import choose_k

    X = SWEEPS[name]()
    choose_k(X[::20], random_state=0)  # Compiles
    timing, choice = timed(lambda: choose_k(X, random_state=0))
    return timing.seconds, choice.k, max(choice.scores["inertia"])


def their_sweep(name, end):
    from sklearn.cluster import KMeans
    from sklearn.metrics import calinski_harabasz_score

    X = SWEEPS[name]()

    def score(k):
        return calinski_harabasz_score(X, KMeans(k, random_state=0).fit(X).labels_)

    timing, k = timed(lambda: max(range(2, end + 1), key=score))
    return timing.seconds, k


def silhouette(name, ours):
    from sklearn.metrics import silhouette_score

    from centroidal import KMeans, metrics

    X, score = SILHOUETTES[name](), metrics.silhouette if ours else silhouette_score
    labels = KMeans(10, random_state=0).fit_predict(X)
    score(X[:100], labels[:100])  # Compiles
    timing, value = timed(lambda: score(X, labels))
    return timing.seconds, f"{value:.6f}"


def line(name, ours, theirs):
    times = duration(ours[0]), duration(theirs[0]), ratio(theirs[0] / ours[0])
    return [name, *times, ours[1], theirs[1]]


def run(measure):
    rows = []
    for name in measure.chosen(SWEEPS):
        if ours := measure(our_sweep, name):
            rows.append(line(f"{name}; k to {ours[2]}", ours, measure(their_sweep, name, ours[2])))
    for name in measure.chosen(SILHOUETTES):
        rows.append(line(name, measure(silhouette, name, True), measure(silhouette, name, False)))
    header = ["Work", "Centroidal", "scikit-learn", "Speed-up", "Our result", "Its result"]
    return table(header, rows)

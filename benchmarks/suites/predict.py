import numpy as np

from benchmarks import peers
from benchmarks.harness import duration, ratio, table, timed
from benchmarks.peers import OURS
from benchmarks.workloads import LARGE

TITLE = "Predict and transform"
METHOD = """
The same centres for all, and the best of several calls. The fastest peer for `predict` is the best
of scikit-learn, its Intel extension and a flat faiss index. The other two are against scikit-learn.
"""


def calls(workload, library):
    X, k = LARGE[workload]()
    centers = peers.fit_estimator(OURS, X, k, effort="fast", random_state=0)[0]
    if library == "faiss":
        import faiss

        index = faiss.IndexFlatL2(X.shape[1])
        index.add(centers)
        return [timed(lambda: index.search(np.asarray(X, np.float32), 1), 1)[0].seconds]
    model = peers.estimator(library)(k, init=centers, max_iter=1).fit(centers.repeat(2, axis=0))
    work = [lambda: model.predict(X), lambda: model.predict(X[:1]), lambda: model.transform(X)]
    return [timed(call, 1.5)[0].seconds for call in work[: 1 if library == "intelex" else 3]]


def run(measure):
    rows = []
    for workload in measure.chosen(LARGE):
        if ours := measure(calls, workload, OURS):
            others = [
                measure(calls, workload, peer) for peer in ("scikit-learn", "intelex", "faiss")
            ]
            theirs = [min(times[0] for times in others), *others[0][1:]]
            pairs = zip(ours, theirs, strict=True)
            rows.append([workload, *(f"{duration(a)}, {ratio(b / a)}" for a, b in pairs)])
    return table(["Workload", "`predict`", "`predict`, one row", "`transform`"], rows)

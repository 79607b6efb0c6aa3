import numpy as np

from benchmarks import peers
from benchmarks.harness import duration, ratio, sse, table, timed
from benchmarks.peers import OURS
from benchmarks.workloads import corpus, minilm, public_set, tfidf

TITLE = "Sparse text and cosine"
METHOD = """
TF-IDF rows against scikit-learn: at most 20 passes from the same start, and the default fit.
Unit-length embeddings against faiss with `spherical=True`: 20 passes from the same start.
"""
WORKLOADS = {
    "classic3 3,891 × 4,303, k = 3": lambda: (tfidf(public_set("classic3")[0]), 3),
    "classic3, k = 100": lambda: (tfidf(public_set("classic3")[0]), 100),
    "synthetic 200k × 50k, k = 100": lambda: (corpus(), 100),
}
COSINE = "MiniLM tokens, cosine, k = 1024"


def first_rows(X, k):
    return X[np.random.default_rng(0).choice(X.shape[0], k, replace=False)]


def fit_sparse(workload, library, default):
    X, k = WORKLOADS[workload]()
    options = {"init": first_rows(X, k).toarray(), "max_iter": 20, "tol": 0}
    model = peers.estimator(library)(k, random_state=0, **({} if default else options))
    peers.estimator(library)(20).fit(X[:2000])  # Loads the library.
    return timed(lambda: model.fit(X))[0]._replace(sse=model.inertia_)


def fit_cosine(library):
    X, k = minilm()
    X = X / np.linalg.norm(X, axis=1, keepdims=True)
    start = first_rows(X, k)

    def ours():
        return peers.fit_estimator(OURS, X, k, init=start, max_iter=20, tol=0, metric="cosine")

    def theirs():
        import faiss

        model = faiss.Kmeans(X.shape[1], k, niter=20, spherical=True, min_points_per_centroid=1)
        model.train(X, init_centroids=start)
        return model.centroids, model.index.search(X, 1)[1]

    timing, result = timed(ours if library == OURS else theirs, 6)
    return timing._replace(sse=sse(X, *result))


def run(measure):
    pairs = {}
    for workload in measure.chosen(WORKLOADS):
        for default in False, True:
            name = f"{workload}, {'default' if default else '20 passes'}"
            pairs[name] = [
                measure(fit_sparse, workload, by, default) for by in (OURS, "scikit-learn")
            ]
    for name in measure.chosen([COSINE]):
        pairs[name] = [measure(fit_cosine, by) for by in (OURS, "faiss")]
    rows = [
        [
            name,
            duration(ours.seconds),
            duration(peer.seconds),
            ratio(peer.seconds / ours.seconds),
            f"{ours.sse / peer.sse:.4f}",
        ]
        for name, (ours, peer) in pairs.items()
        if ours
    ]
    return table(["Workload", OURS, "Peer", "Against it", "SSE ÷ its SSE"], rows)

"""Each library's public calls. A fit returns the centres and a label for every row."""

import numpy as np

from benchmarks.workloads import Unavailable

OURS = "Centroidal"


def estimator(library):
    """The class with scikit-learn's interface."""
    if library.startswith(OURS):
        from centroidal import KMeans
    elif library == "intelex":
        from sklearnex.cluster import KMeans
    else:
        from sklearn.cluster import KMeans
    return KMeans


def fit_estimator(library, X, k, **options):
    model = estimator(library)(k, **options).fit(X)
    return model.cluster_centers_, model.labels_


def fit_faiss(X, k, kind="Kmeans", **options):
    import faiss

    rows = np.ascontiguousarray(X, np.float32)
    try:
        model = getattr(faiss, kind)(rows.shape[1], k, min_points_per_centroid=1, **options)
        model.train(rows)
    except RuntimeError as error:
        raise Unavailable(f"refused: {str(error)[-80:]}") from None
    index = faiss.IndexFlatL2(rows.shape[1])
    index.add(model.centroids)
    return model.centroids, index.search(rows, 1)[1]


def fit_superkmeans(X, k, **options):
    from superkmeans import SuperKMeans

    rows = np.ascontiguousarray(X, np.float32)
    try:
        model = SuperKMeans(k, rows.shape[1], **options)
        centers = model.train(rows)
    except (RuntimeError, ValueError) as error:
        raise Unavailable(f"refused: {str(error)[-80:]}") from None
    return centers, model.assign_training_points(rows, centers)


def lloyd(library, X, k, passes, seed=0):
    """Equal work: one start of random rows, no early stop, no subsampling."""
    if library.startswith("faiss"):
        kind = "SuperKmeans" if "Super" in library else "Kmeans"
        return fit_faiss(X, k, kind, niter=passes, seed=seed, max_points_per_centroid=10**9 // k)
    if library == "superkmeans":
        everything = {"sampling_fraction": 1.0, "max_points_per_cluster": 10**9 // k}
        return fit_superkmeans(
            X, k, iters=passes, seed=seed, hierarchical=False, early_termination=False, **everything
        )
    options = {"init": "random", "n_init": 1, "tol": 0, "max_iter": passes, "random_state": seed}
    return fit_estimator(
        library, X, k, algorithm="elkan" if library == "Elkan" else "lloyd", **options
    )


def default(library, X, k, seed):
    """A fit with nothing set but the seed."""
    if library == "faiss":
        return fit_faiss(X, k, seed=seed)
    if library == "superkmeans":
        return fit_superkmeans(X, k, seed=seed)
    if library == "bkmeans":
        from bkmeans import BKMeans

        model = BKMeans(n_clusters=k, random_state=seed).fit(X)
        return model.cluster_centers_, model.predict(X)
    options = {
        f"{OURS} fast": {"effort": "fast"},
        f"{OURS} thorough": {"effort": "thorough"},
        "scikit-learn ×10": {"n_init": 10},
    }
    return fit_estimator(library, X, k, random_state=seed, **options.get(library, {}))

"""The benchmark's data. Each workload is a function that returns the rows and k."""

import gzip
import os
from pathlib import Path

import numpy as np
import scipy.sparse


class Unavailable(Exception):
    """The data or the library for a measurement is not at hand."""


def public(name):
    """A file in the folder of public data sets."""
    if "CENTROIDAL_DATA" not in os.environ:
        raise Unavailable("set CENTROIDAL_DATA to the folder of public data sets")
    return Path(os.environ["CENTROIDAL_DATA"], name)


def public_set(name):
    """The features of a public set, and its labels if it has them."""
    with gzip.open(public(f"sets/{name}.csv.gz"), "rt") as file:
        labelled = file.readline().strip().endswith("label")
        table = np.loadtxt(file, delimiter=",", dtype=str)
    features = table[:, :-1] if labelled else table
    return features.astype(np.float64), table[:, -1] if labelled else None


def blobs(n, d, k, spread=1.0, dtype=np.float32, box=10, sort=False):
    rng = np.random.default_rng(0)
    middles, labels = rng.uniform(-box, box, (k, d)).astype(dtype), rng.integers(k, size=n)
    X = rng.standard_normal((n, d), dtype)
    X *= spread
    X += middles[np.sort(labels) if sort else labels]
    return X


def noise(n, d):
    return np.random.default_rng(0).standard_normal((n, d), np.float32)


def photo():
    from matplotlib.image import imread

    return imread(public("photos/rocket.jpg")).reshape(-1, 3).astype(np.float32), 64


def fashion():
    folder = os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist")
    path = Path(folder, "train-images-idx3-ubyte.gz")
    if not path.exists():
        raise Unavailable("install Debian's dataset-fashion-mnist, or set FASHION_MNIST")
    pixels = np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=16)
    return pixels.reshape(-1, 784).astype(np.float32), 256


def minilm():
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open

    path = hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", "model.safetensors")
    with safe_open(path, "np") as tensors:
        return tensors.get_tensor("embeddings.word_embeddings.weight"), 1024


def iris():
    from sklearn.datasets import load_iris

    return load_iris().data, 3


def outliers():
    X = blobs(300_000, 12, 40)
    X[::100] *= np.random.default_rng(1).standard_cauchy((3000, 1)).astype(np.float32) * 100
    return X, 64


def frame():
    import pandas as pd

    return pd.DataFrame(blobs(500_000, 10, 20, 4, np.float64)).add_prefix("x"), 20


LARGE = {
    "1M × 2 blobs, k = 100": lambda: (blobs(10**6, 2, 100, 1, np.float64, box=100), 100),
    "273k × 3 pixels, k = 64": photo,
    "1M × 16 overlapping, k = 10": lambda: (blobs(10**6, 16, 10, 8, np.float64), 10),
    "200k × 64 blobs, k = 256": lambda: (blobs(200_000, 64, 256), 256),
    "100k × 128 noise, k = 1024": lambda: (noise(100_000, 128), 1024),
    "Fashion-MNIST 60k × 784, k = 256": fashion,
    "MiniLM tokens 31k × 384, k = 1024": minilm,
}
MAIN = LARGE | {"iris 150 × 4, k = 3": iris}
OTHERS = {
    "1M × 1, k = 16": lambda: (noise(10**6, 1), 16),
    "500k × 5, k = 50": lambda: (blobs(500_000, 5, 30, 3), 50),
    "200k × 33, k = 100": lambda: (blobs(200_000, 33, 60, 6), 100),
    "20k × 1536, k = 100": lambda: (blobs(20_000, 1536, 150, 20), 100),
    "1M × 8, k = 2": lambda: (noise(10**6, 8), 2),
    "100k × 32, k = 16,384": lambda: (blobs(100_000, 32, 2000, 5), 16_384),
    "300k × 20 sorted by cluster, k = 80": lambda: (blobs(300_000, 20, 80, 3, sort=True), 80),
    "300k × 12 with outliers, k = 64": outliers,
    "200k × 48 in Fortran order, k = 64": lambda: (
        np.asfortranarray(blobs(200_000, 48, 40, 6)),
        64,
    ),
    "500k × 10 pandas frame, k = 20": frame,
}


def tfidf(counts):
    from sklearn.feature_extraction.text import TfidfTransformer

    return TfidfTransformer().fit_transform(scipy.sparse.csr_matrix(counts))


def corpus(documents=200_000, words=50_000, topics=150, length=80):
    """Documents that mix a topic's words with common ones, both by Zipf's law."""
    rng = np.random.default_rng(0)
    ranks = (words ** rng.random((documents, length))).astype(np.int32) - 1
    shifts = rng.integers(words, size=topics)[rng.integers(topics, size=(documents, 1))]
    terms = (ranks + shifts * (rng.random(ranks.shape) < 0.4)) % words
    places = np.repeat(np.arange(documents), length), terms.ravel()
    return tfidf(scipy.sparse.coo_matrix((np.ones(terms.size), places), (documents, words)))

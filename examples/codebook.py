"""Train the codebook of an inverted-file index, and search only a query's nearest lists."""

import numpy as np
from scipy.spatial.distance import cdist

from centroidal import KMeans

rng = np.random.default_rng(0)
embeddings = np.tanh(rng.normal(size=(50_100, 8)) @ rng.normal(size=(8, 64))).astype(np.float32)
queries, vectors = embeddings[:100], embeddings[100:]

codebook = KMeans(256, effort="fast", random_state=0).fit(vectors)
lists = [np.flatnonzero(codebook.labels_ == cell) for cell in range(codebook.n_clusters_)]

found = scanned = 0
for query, distances in zip(queries, codebook.transform(queries), strict=True):
    candidates = np.concatenate([lists[cell] for cell in distances.argsort()[:8]])
    nearest = candidates[cdist([query], vectors[candidates]).argmin()]
    found += nearest == cdist([query], vectors).argmin()
    scanned += len(candidates) / len(vectors)
print(f"Found {found} of 100 nearest neighbours in {scanned / 100:.1%} of the vectors")

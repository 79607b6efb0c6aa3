"""The scikit-learn front, with no arithmetic."""

from centroidal.estimators.kmeans import KMeans
from centroidal.estimators.minibatch import MiniBatchKMeans

__all__ = ["KMeans", "MiniBatchKMeans"]

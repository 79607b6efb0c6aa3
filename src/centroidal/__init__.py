"""Fast, exact k-means. Each name is imported on first use, so the command starts quickly."""

import dataclasses
import importlib
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from centroidal import metrics, plot
    from centroidal.estimators import KMeans, MiniBatchKMeans
    from centroidal.executors.memory import memory_limit
    from centroidal.fitting import steps
    from centroidal.selection import Choice

__all__ = [
    "KMeans",
    "MiniBatchKMeans",
    "choose_k",
    "load",
    "memory_limit",
    "metrics",
    "plot",
    "steps",
]

_HOMES = {
    "KMeans": "estimators",
    "MiniBatchKMeans": "estimators",
    "memory_limit": "executors.memory",
    "steps": "fitting",
}


def load(path: str | os.PathLike[str]) -> "KMeans":
    """Open a model that `save` or the command wrote."""
    from centroidal.estimators import KMeans
    from centroidal.model import Model

    return KMeans.from_model(Model.load(path))


def choose_k(
    X: Any,
    k_max: int | None = None,
    *,
    criterion: str = "auto",
    sample_weight: Any = None,
    random_state: Any = None,
    **options: Any,
) -> "Choice":
    """Choose the number of clusters: 1 if there are none. The result's `model` is fitted on X.

    Without `k_max` the range grows as needed. `criterion` is "auto", "elbow", "silhouette",
    "calinski_harabasz", "bic" or "gap". Other arguments are those of `KMeans`.
    """
    from centroidal.estimators import KMeans

    model = KMeans("auto", random_state=random_state, **options)
    choice = model._choose(X, sample_weight, k_max, criterion)
    return dataclasses.replace(choice, model=model.set_params(n_clusters=choice.k))


def __getattr__(name: str) -> Any:
    if name in ("metrics", "plot"):
        return importlib.import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__

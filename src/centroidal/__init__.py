"""Fast, exact k-means. Each name is imported on first use, so the command starts quickly."""

import importlib
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from centroidal.estimators import KMeans
    from centroidal.fitting import steps

__all__ = ["KMeans", "load", "steps"]

_HOMES = {"KMeans": "estimators", "steps": "fitting"}


def load(path: str | os.PathLike[str]) -> "KMeans":
    """Open a model that `save` or the command wrote."""
    from centroidal.estimators import KMeans
    from centroidal.model import Model

    return KMeans.from_model(Model.load(path))


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

"""What a fit is asked to do."""

import dataclasses
import math
import numbers
from typing import Any

import numpy as np

CHOICES = {
    "algorithm": ("auto", "lloyd", "elkan"),
    "effort": ("balanced", "fast", "thorough"),
    "empty": ("farthest", "random", "drop"),
    "metric": ("euclidean", "cosine"),
}
STARTS = ("k-means++", "random")


@dataclasses.dataclass(frozen=True)
class Options:
    """See `KMeans` for their meaning. A wrong one raises `ValueError`."""

    n_clusters: Any = 8
    init: Any = "k-means++"
    n_init: Any = "auto"
    max_iter: int = 300
    tol: float = 1e-4
    algorithm: str = "auto"
    effort: str = "balanced"
    empty: str = "farthest"
    metric: str = "euclidean"
    min_size: Any = None
    max_size: Any = None
    n_threads: int | None = None

    def __post_init__(self) -> None:
        check_count("n_clusters", self.n_clusters, "auto")
        check_count("n_init", self.n_init, "auto")
        check_count("max_iter", self.max_iter)
        check_count("n_threads", self.n_threads, None)
        check_real("tol", self.tol)
        for name, choices in CHOICES.items():
            check_choice(name, getattr(self, name), choices)
        if self.init is None or (isinstance(self.init, str) and self.init not in STARTS):
            raise ValueError(
                f"init must be 'k-means++', 'random', an array or a callable; got {self.init!r}"
            )

    @property
    def start_is_given(self) -> bool:
        return not (isinstance(self.init, str) or callable(self.init))

    @property
    def keeps_order(self) -> bool:
        """Whether the user has numbered the clusters, by their starts or by their sizes."""
        limits = self.min_size, self.max_size
        return self.start_is_given or (self.is_limited and any(map(np.ndim, limits)))

    @property
    def is_limited(self) -> bool:
        return self.min_size is not None or self.max_size is not None

    @property
    def searches(self) -> bool:
        return self.algorithm == "auto" and not self.start_is_given


def check_count(name: str, value: Any, *others: Any) -> None:
    if isinstance(value, int | np.integer) and not isinstance(value, bool) and value >= 1:
        return
    if not any(type(value) is type(other) and value == other for other in others):
        alternatives = "".join(f" or {other!r}" for other in others)
        raise ValueError(f"{name} must be a whole number, 1 or more{alternatives}; got {value!r}")


def check_real(name: str, value: Any) -> None:
    if not (isinstance(value, float | numbers.Real) and 0 <= float(value) < math.inf):
        raise ValueError(f"{name} must be a finite number, 0 or more; got {value!r}")


def check_choice(name: str, value: Any, choices: tuple[str, ...]) -> None:
    if not (isinstance(value, str) and value in choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")

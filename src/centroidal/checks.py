"""The one checker of values, for the library and the command. Blocks find NaN as they read."""

import numbers
from typing import Any

import numpy as np

from centroidal.blocks.convert import is_sparse

_LIGHTEST = 2.0**-400  # A smaller share of the largest weight counts as zero.


def check_matrix(X: Any, name: str = "X", width: int | None = None, user: str = "the model") -> Any:
    """A two-dimensional array or sparse matrix of real numbers, with rows and columns."""
    if type(X) is not np.ndarray and not is_sparse(X):
        X = _as_array(X, name)
    if X.ndim != 2:
        raise ValueError(
            f"{name} must have 2 dimensions, rows and columns; got shape {X.shape}. Reshape your "
            "data with reshape(-1, 1) if it is one column, or reshape(1, -1) if it is one row"
        )
    if 0 in X.shape:
        lacking = "feature(s)" if X.shape[0] else "sample(s)"
        raise ValueError(
            f"{name} has no {'columns' if X.shape[0] else 'rows'}: 0 {lacking} (shape={X.shape}) "
            "while a minimum of 1 is required."
        )
    if width is not None:
        check_width(X.shape[1], width, name, user)
    return X if X.dtype.kind in "fiub" else _as_real(X, name)


def check_width(found: int, width: int, name: str = "X", user: str = "the model") -> None:
    if found != width:
        raise ValueError(
            f"{name} has {found} features, but {user} is expecting {width} features as input"
        )


def _as_array(X: Any, name: str) -> np.ndarray:
    if np.ma.is_masked(X):
        raise ValueError(f"{name} has a masked value at {_place(np.argwhere(X.mask)[0])}")
    try:
        return np.asarray(X)
    except ValueError as error:
        raise ValueError(f"{name} must have the same number of values in every row") from error


def _as_real(values: Any, name: str) -> np.ndarray:
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must hold real numbers")
    if values.dtype.kind not in "OUST":
        raise ValueError(f"{name} must hold numbers; got values of type {values.dtype}")
    try:
        return values.astype(np.float64)
    except (TypeError, ValueError):
        for place, value in np.ndenumerate(values.astype(object)):
            try:
                float(value)
            except (TypeError, ValueError) as error:
                kind = TypeError if isinstance(value, dict) else ValueError  # As in scikit-learn
                message = f"{name} contains {value!r} at {_place(place)}, which is not a number"
                raise kind(f"{message} ({error})" if kind is TypeError else message) from None
        raise


def _place(index: Any) -> str:
    return ", ".join(f"{axis} {at}" for axis, at in zip(("row", "column"), index, strict=False))


def as_floats(values: Any) -> np.ndarray:
    """An array in float32 if it was so, and otherwise in float64."""
    values = np.asarray(values)
    return values if values.dtype == np.float32 else values.astype(np.float64, copy=False)


def check_centers(centers: Any, name: str, width: int | None = None) -> np.ndarray:
    """A dense, finite copy."""
    centers = check_matrix(centers, name, width)
    centers = centers.toarray() if is_sparse(centers) else centers
    centers = as_floats(centers).copy()
    if not np.isfinite(centers).all():
        place = tuple(np.argwhere(~np.isfinite(centers))[0])
        raise ValueError(f"{name} contains {centers[place]} at {_place(place)}")
    return centers


def check_weights(weights: Any, n: int) -> tuple[np.ndarray | None, float]:
    """The weights divided by a power of two (None if that leaves them all 1), and that power."""
    if weights is None:
        return None, 1.0
    weights = (
        np.full(n, weights)
        if isinstance(weights, numbers.Real)
        else _as_array(weights, "sample_weight")
    )
    if weights.shape != (n,):
        raise ValueError(
            f"sample_weight must have one value for each of the {n} rows; got shape {weights.shape}"
        )
    if weights.dtype.kind not in "fiub":
        weights = _as_real(weights, "sample_weight")
    if not (usable := np.isfinite(weights) & (weights >= 0)).all():
        row = int(usable.argmin())
        raise ValueError(
            f"sample_weight must be finite and not negative; got {weights[row]} at row {row}"
        )
    if not weights.any():
        raise ValueError(
            "sample_weight is zero for every row: at least one weight must be non-zero"
        )
    unit = 2.0 ** (int(np.frexp(float(weights.max()))[1]) - 1)
    scaled = np.divide(weights, unit, dtype=np.float64)
    scaled[scaled < _LIGHTEST] = 0
    return None if (scaled == 1).all() else scaled, unit


def check_seed(seed: Any) -> np.random.Generator:
    """A generator from None (NumPy's global state), an integer, a RandomState or a Generator."""
    if seed is None or isinstance(seed, np.random.RandomState):
        seed = (seed or np.random).randint(2**31)
    if isinstance(seed, np.random.Generator) or (isinstance(seed, int | np.integer) and seed >= 0):
        return np.random.default_rng(seed)
    raise ValueError(
        "random_state must be None, a whole number from 0, a RandomState or a Generator; "
        f"got {seed!r}"
    )

"""How named columns become the matrix that is clustered. A model carries this as plain data."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Feature:
    """One column of the matrix: (tame(x) - offset) / divisor."""

    column: str
    offset: float = 0.0
    divisor: float = 1.0
    log_unit: float | None = None  # If set, tame(x) is log(1 + x / log_unit), mirrored below zero.
    level: str | float | None = None  # If set, x is 1 where the column has this value, else 0.

    @property
    def name(self) -> str:
        if self.level is None:
            return self.column
        return f"{self.column} = {level_text(self.level)}"

    def tame(self, x: np.ndarray) -> np.ndarray:
        return np.sign(x) * np.log1p(np.abs(x) / self.log_unit) if self.log_unit else x

    def unscale(self, z: np.ndarray) -> np.ndarray:
        x = z * self.divisor + self.offset
        # What is left where the offset cancels is rounding, not data.
        x = np.where(np.abs(x) < 1e-13 * abs(self.offset), 0.0, x)
        return np.sign(x) * np.expm1(np.abs(x)) * self.log_unit if self.log_unit else x


def level_text(level: str | float) -> str:
    return level if isinstance(level, str) else f"{level:.15g}"


@dataclass(frozen=True)
class Recipe:
    features: tuple[Feature, ...]
    missing: tuple[str, ...] = ()  # The user's own words for a gap.

    @classmethod
    def unchanged(cls, names: Sequence[str]) -> "Recipe":
        return cls(tuple(map(Feature, names)))

    @property
    def names(self) -> list[str]:
        return [feature.name for feature in self.features]

    def scale(self, raw: np.ndarray) -> np.ndarray:
        """Turn a block of the table's values into rows of the matrix, in place."""
        for feature, x in zip(self.features, raw.T, strict=True):
            np.subtract(feature.tame(x), feature.offset, out=x)
            x /= feature.divisor
        return raw

    def unscale(self, X: np.ndarray) -> np.ndarray:
        """Rows of the matrix, or centres, in the table's own units."""
        return np.array([f.unscale(z) for f, z in zip(self.features, X.T, strict=True)]).T

    def to_json(self) -> dict[str, Any]:
        features = [dataclasses.asdict(feature) for feature in self.features]
        return {"features": features, "missing": list(self.missing)}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Recipe":
        try:
            return cls(tuple(Feature(**f) for f in stored["features"]), tuple(stored["missing"]))
        except (KeyError, TypeError) as error:
            raise ValueError(f"The model's column recipe is damaged ({error}).") from None

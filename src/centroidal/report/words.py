"""Numbers and contrasts as a person would say them."""

import math
import re
from collections.abc import Sequence

import numpy as np

from centroidal.tables.profile import BLANK, Crosstab
from centroidal.tables.recipe import Feature

# Distances from the overall mean, in standard deviations, that earn a word.
_NOTABLE, _STRIKING = 0.45, 1.25


def figures(numbers: Sequence[float] | np.ndarray) -> list[str]:
    """Numbers to compare, to three significant digits or as many more as tell them apart."""
    values = np.array(numbers, dtype=float)
    known = values[np.isfinite(values)]
    peak = float(np.abs(known).max(initial=0))
    if not 1e-4 <= peak < 1e15:
        return ["–" if math.isnan(value) else f"{value:z.3g}" for value in values]
    resolution = min(peak / 100, float(np.ptp(known)) / 10 or math.inf)
    decimals = min(max(-math.floor(math.log10(resolution)), 0), 10)
    decimals = 0 if (known == known.round()).all() else decimals
    return ["–" if math.isnan(value) else f"{value:z,.{decimals}f}" for value in values]


def percent(share: float) -> str:
    if math.isnan(share):
        return "–"
    return "<1%" if 0 < share < 0.005 else ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def describe(
    features: Sequence[Feature], contrasts: np.ndarray, center: np.ndarray, limit: int = 4
) -> str:
    """Where a centre lies furthest from the overall mean: "high income and spend; low age"."""
    traits: dict[str, list[str]] = {}
    notable = np.flatnonzero(np.abs(contrasts) >= _NOTABLE).tolist()
    # That a cluster has one category says enough about the others.
    telling = [j for j in notable if features[j].level is None or contrasts[j] > 0]
    for j in sorted(telling, key=lambda j: -abs(contrasts[j]))[:limit]:
        if features[j].level is not None:
            degree = "mostly" if center[j] > 0.5 else "often"
        else:
            degree = "very " if abs(contrasts[j]) >= _STRIKING else ""
            degree += "high" if contrasts[j] > 0 else "low"
        traits.setdefault(degree, []).append(_in_sentence(features[j].name))
    parts = [f"{degree} {conjunction(names)}" for degree, names in traits.items()]
    return "; ".join(parts) or "near the average in everything"


def _in_sentence(name: str) -> str:
    """A name that is itself a phrase, such as a survey's question, needs quotation marks."""
    return f'"{name}"' if re.search(r"[,;?]| and ", name) else name


def conjunction(items: list[str], word: str = "and") -> str:
    return f" {word} ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def leanings(crosstabs: list[Crosstab], cluster: int) -> list[str]:
    """The describing values that most of a cluster has, and far more often than the table."""
    found = []
    for tab in crosstabs:
        shares = tab.shares[:, cluster]
        top = int(shares.argmax())
        excess = shares[top] - tab.overall[top]
        if shares[top] >= 0.6 and excess >= 0.15 and tab.levels[top] != BLANK:
            found.append((excess, f"{percent(shares[top])} have {tab.column} = {tab.levels[top]}"))
    return [text for _, text in sorted(found, reverse=True)[:2]]

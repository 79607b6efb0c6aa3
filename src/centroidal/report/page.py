"""The HTML report: one file that needs no network and runs no script."""

from dataclasses import dataclass, replace
from pathlib import Path

import jinja2
import numpy as np

from centroidal import plot
from centroidal.files import atomic_path
from centroidal.report import pictures, words
from centroidal.report.findings import Findings
from centroidal.tables.profile import fetch_rows
from centroidal.tables.table import counted, listing

_MAX_CLUSTERS, _MAX_COLUMNS = 30, 30
_TYPICAL_ROWS, _OUTLIERS = 3, 8


@dataclass(frozen=True)
class Example:
    number: int  # Of the row, counted from 1 under the header.
    cluster: int
    distance: float
    cells: list[str]


@dataclass(frozen=True)
class Candidate:
    k: int
    stability: float | None
    clusters: list[tuple[float, str]]  # The share and the description of each, largest first.


def write_page(path: Path, findings: Findings, notes: list[str]) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("centroidal.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "percent": words.percent,
        "figure": lambda value: words.figures([value])[0],
        "figures": words.figures,
        "counted": counted,
        "listing": listing,
        "sentence": lambda text: text[:1].upper() + text[1:],
    }
    clusters = range(min(findings.k, _MAX_CLUSTERS))
    shares = _split_shares(findings)
    page = environment.get_template("page.html").render(
        found=findings,
        notes=notes,
        clusters=clusters,
        colors=plot.colors(findings.k),
        map=pictures.cluster_map(findings),
        map_share=pictures.map_share(findings),
        choice_chart=findings.choice and pictures.choice_chart(findings),
        candidates=_candidates(findings),
        split_shares=shares,
        measures=[measure for measure in findings.measures if measure.column in shares],
        contrasts=dict(zip(findings.recipe.names, findings.contrasts.T, strict=True)),
        separations=[_separation(findings, cluster) for cluster in clusters],
        typical_distance=float(np.median(findings.distances)),
        **_examples(findings, clusters, set(shares)),
    )
    with atomic_path(path) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace")


def _split_shares(findings: Findings) -> dict[str, float]:
    """The columns that do most to tell the clusters apart, each with all its categories."""
    shares: dict[str, float] = {}
    for feature, share in zip(findings.recipe.features, findings.split_shares, strict=True):
        shares[feature.column] = shares.get(feature.column, 0.0) + share
    return dict(sorted(shares.items(), key=lambda item: -item[1])[:_MAX_COLUMNS])


def _candidates(findings: Findings) -> list[Candidate]:
    """The chosen clustering and its runners-up, described alike."""
    choice = findings.choice
    if choice is None:
        return []
    found = []
    for k in [findings.k, *findings.runners_up[:2]]:
        model, labels = findings.fit.model, findings.fit.labels
        if k != findings.k:
            model = replace(model, centers=choice.centers[k])
            labels = model.predict(findings.rows.X)
        shares = np.bincount(labels, minlength=k) / len(labels)
        contrasts = findings.contrasts_of(model.centers, labels)
        clusters = [
            (shares[j], words.describe(findings.recipe.features, contrasts[j], model.centers[j], 2))
            for j in np.argsort(-shares, kind="stable")[:_MAX_CLUSTERS]
        ]
        found.append(Candidate(k, choice.stability.get(k), clusters))
    return found


def _separation(findings: Findings, cluster: int) -> tuple[float | None, int]:
    """A cluster's mean silhouette, and the cluster whose centre is nearest to its own."""
    model = findings.fit.model
    own = findings.fit.labels[findings.sampled] == cluster
    scores = findings.silhouettes
    score = float(scores[own].mean()) if scores is not None and own.any() else None
    apart = model.transform(model.centers[[cluster]])[0]
    apart[cluster] = np.inf
    return score, int(apart.argmin())


def _examples(findings: Findings, clusters: range, telling: set[str]) -> dict[str, object]:
    """The rows nearest to each centre, and those furthest from theirs."""
    assert findings.preparation
    table, labels = findings.preparation.values.table, findings.fit.labels
    distances = findings.distances
    # A row with gaps is near its centre only because it is measured in fewer columns.
    ranks = distances
    if findings.rows.rows_with_gaps:
        ranks = np.where(np.isnan(findings.rows.X).any(axis=1), np.inf, distances)
    members = (np.flatnonzero(labels == cluster) for cluster in clusters)
    typical = [rows[np.argsort(ranks[rows], kind="stable")[:_TYPICAL_ROWS]] for rows in members]
    outliers = np.argsort(-distances, kind="stable")[: min(_OUTLIERS, len(labels) // 10 + 1)]

    positions = np.flatnonzero(findings.rows.kept)
    cells = fetch_rows(table, positions[np.concatenate([*typical, outliers])].tolist())
    left_out = findings.preparation.left_out
    context = [entry.column.index for entry in left_out if entry.column.filled > len(labels) / 2]
    used = [index for index, name in enumerate(table.names) if name in telling]
    shown = sorted(context[:_MAX_COLUMNS] + used)

    def example(row: int) -> Example:
        written = [cells[positions[row]][index] for index in shown]
        return Example(positions[row] + 1, labels[row], distances[row], written)

    return {
        "example_columns": [table.names[index] for index in shown],
        "typical": [example(row) for rows in typical for row in rows],
        "outliers": [example(row) for row in outliers],
    }

"""Results on standard output: for a person, or as JSON."""

import json
import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from rich import box
from rich.console import Console, Group
from rich.table import Table
from rich.text import Text

from centroidal.fitting import Step
from centroidal.report.findings import Findings
from centroidal.report.words import conjunction, figures, percent
from centroidal.tables.table import counted, listing, printable

_MAX_CLUSTERS, _MAX_FEATURES = 30, 15
_PART = "This is a part of the result: --json gives all of it."
_STEPS = {
    "start": "place the centres",
    "assign": "each row joins its nearest centre",
    "move": "each centre moves to its rows' mean",
}


def _text(text: str, style: str = "") -> Text:
    """Rich would read a plain string as markup."""
    return Text(printable(text), style, overflow="fold")


def _table(*headers: str, left: Iterable[int] = ()) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, header in enumerate(headers):
        table.add_column(_text(header), justify="left" if index in left else "right")
    return table


def show(result: Group | dict[str, Any]) -> None:
    if isinstance(result, dict):
        print(json.dumps(result, default=lambda value: value.item()))
    else:
        console = Console()
        with console.capture() as captured:
            console.print(result)
        print(*(line.rstrip() for line in captured.get().splitlines()), sep="\n")  # Rich pads.


def as_text(findings: Findings) -> Group:
    verdicts = findings.verdicts()
    if findings.choice:
        verdicts.insert(0, findings.why_this_k())
    if others := [f"-k {k}" for k in findings.runners_up]:
        verdicts.append(f"Also worth a look: {conjunction(others, 'or')}.")
    is_part = findings.k > _MAX_CLUSTERS or len(findings.recipe.features) > _MAX_FEATURES
    return Group(
        _text(f"{findings.title}: {counted(len(findings.rows.kept), 'row')}", "bold"),
        _columns(findings),
        "",
        _text(counted(findings.k, "cluster"), "bold"),
        *map(_text, verdicts),
        "",
        _clusters(findings),
        "",
        _centers(findings, Console().width),
        *["", _PART] * is_part,
    )


def _columns(findings: Findings) -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(no_wrap=True)
    for title, groups in (("Used", findings.treatments()), ("Left out", findings.omissions())):
        for index, (reason, names) in enumerate(groups.items()):
            line = Text.assemble(_text(listing(names)), _text(f" ({reason})", "dim"))
            grid.add_row("" if index else title, line)
    return grid


def _clusters(findings: Findings) -> Table:
    table = _table("Cluster", "Rows", "Share", "What sets it apart", left=[3])
    for column in table.columns[:3]:
        column.no_wrap = True
    for cluster in range(min(findings.k, _MAX_CLUSTERS)):
        lines = [_text(findings.describe(cluster))]
        if leanings := findings.leanings(cluster):
            lines.append(_text(", ".join(leanings), "dim"))
        size, share = findings.fit.sizes[cluster], findings.shares[cluster]
        table.add_row(str(cluster), f"{size:,}", percent(share), Text("\n").join(lines))
    return table


def _centers(findings: Findings, width: int) -> Table:
    """The centres side by side, in as many bands as the terminal's width takes."""
    shown = np.sort(np.argsort(-findings.split_shares, kind="stable")[:_MAX_FEATURES])
    names = [findings.recipe.features[j].name for j in shown]
    cells = [figures(findings.centers[:_MAX_CLUSTERS, j]) for j in shown]
    room = width - min(max(map(len, ["Centres", *names])), width // 2)
    per_band = max(room // (max(len(cell) for row in cells for cell in row) + 3), 1)
    bands = Table.grid(padding=(1, 0))
    clusters = range(min(findings.k, _MAX_CLUSTERS))
    for start in clusters[::per_band]:
        band = slice(start, start + per_band)
        table = _table("Centres", *map(str, clusters[band]), left=[0])
        for column in table.columns[1:]:
            column.no_wrap = True
        for name, row in zip(names, cells, strict=True):
            table.add_row(_text(name), *row[band])
        bands.add_row(table)
    return bands


def as_json(findings: Findings, notes: list[str]) -> dict[str, Any]:
    fit, choice = findings.fit, findings.choice
    return {
        "k": findings.k,
        "rows": len(findings.rows.kept),
        "unlabelled": len(findings.rows.kept) - len(fit.labels),
        "columns": findings.recipe.names,
        "sizes": fit.sizes.tolist(),
        "centers": findings.centers.tolist(),
        "descriptions": [findings.describe(cluster) for cluster in range(findings.k)],
        "inertia": fit.inertia if math.isfinite(fit.inertia) else None,
        "iterations": fit.n_iter,
        "stop_reason": fit.stop_reason,
        "silhouette": findings.silhouette,
        "verdicts": findings.verdicts(),
        "choice": choice
        and {
            "natural_groups": choice.k > 1,
            "reason": findings.why_this_k(),
            "alternatives": findings.runners_up,
            "stability": choice.stability,
        },
        "seed": findings.seed,
        "used": findings.treatments(),
        "left_out": findings.omissions(),
        "notes": notes,
    }


def sizes_text(title: str, n_rows: int, sizes: np.ndarray) -> Group:
    table = _table("Cluster", "Rows", "Share")
    for cluster, size in enumerate(sizes[:_MAX_CLUSTERS]):
        table.add_row(str(cluster), f"{size:,}", percent(size / sizes.sum()))
    heading = _text(f"{title}: {counted(n_rows, 'row')}", "bold")
    return Group(heading, table, *["", _PART] * (len(sizes) > _MAX_CLUSTERS))


def steps_text(steps: list[Step]) -> Group:
    table = _table("Pass", "Step", "Rows moved", "Sum of squares", left=[1])
    costs = figures(np.array([step.inertia for step in steps], dtype=float))
    for step, before, cost in zip(steps, [steps[0], *steps], costs, strict=False):
        moved = ""
        if step.phase == "assign" and before.labels is not None:
            moved = f"{np.count_nonzero(step.labels != before.labels):,}"
        table.add_row(str(step.iteration), _STEPS[step.phase], moved, cost)
    return Group(table, _text(f"Stopped: {str(steps[-1].stop_reason).replace('_', ' ')}."))

"""What each subcommand does: open the input, run the library, write and print the results."""

import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from centroidal import fitting
from centroidal.cli import summary
from centroidal.cli.arguments import Method, Outputs
from centroidal.cli.terminal import Terminal
from centroidal.engine.options import STARTS, Options
from centroidal.executors import memory
from centroidal.model import Model
from centroidal.report.findings import Findings
from centroidal.tables.encoding import Encoded
from centroidal.tables.preparing import Wishes
from centroidal.tables.profile import profile_rows
from centroidal.tables.recipe import Recipe
from centroidal.tables.source import Source, open_source
from centroidal.tables.table import ReadOptions, counted
from centroidal.tables.writing import check_room, write_summary

if TYPE_CHECKING:
    from centroidal.selection import Choice


def fit(
    terminal: Terminal,
    file: Path,
    reading: ReadOptions,
    wishes: Wishes,
    method: Method,
    outputs: Outputs,
    as_json: bool,
) -> None:
    with _connected(terminal, method.scheduler), _opened(terminal, file, reading) as source:
        rows = source.prepare(wishes)
        if method.scheduler:
            source.need_dense("be clustered with --scheduler")
        if outputs.labelled:
            check_room(outputs.labelled, len(rows.kept))
        if outputs.report or outputs.profile:
            source.need_dense("be profiled")
        terminal.tell(source.notes)
        findings = _cluster(terminal, source, rows, method)
        _write(terminal, source, findings, outputs)
        terminal.progress("describing the clusters")
        result = summary.as_json(findings, source.notes) if as_json else summary.as_text(findings)
    summary.show(result)


def predict(
    terminal: Terminal,
    model_file: Path,
    file: Path,
    reading: ReadOptions,
    output: Path | None,
    n_threads: int | None,
    as_json: bool,
) -> None:
    model = Model.load(model_file)
    with _opened(terminal, file, reading) as source:
        rows = _rows_for(source, model.recipe, model.feature_names, model.centers.shape[1])
        terminal.progress("assigning")
        labels, distances = model.assign(rows.X, n_threads)
        if output:
            with terminal.writing(output):
                source.write(output, rows.spread(labels), lambda: rows.spread(distances))
    n_rows, sizes = len(rows.kept), memory.bincount(labels, len(model.centers))
    if as_json:
        summary.show(
            {
                "k": len(sizes),
                "rows": n_rows,
                "unlabelled": n_rows - len(labels),
                "sizes": sizes.tolist(),
                "labels": [None if label < 0 else label for label in rows.spread(labels).tolist()],
                "notes": source.notes,
            }
        )
    else:
        summary.show(summary.sizes_text(source.name, n_rows, sizes))


def steps(
    terminal: Terminal,
    file: Path,
    reading: ReadOptions,
    wishes: Wishes,
    method: Method,
    output: Path | None,
) -> None:
    with _opened(terminal, file, reading) as source:
        rows = source.prepare(wishes)
        recipe, options = source.recipe, _options(source, rows, method)
        run = fitting.steps(
            rows.X,
            options.n_clusters,
            sample_weight=source.weights(rows),
            random_state=method.seed,
            gaps=rows.rows_with_gaps > 0,
            init=options.init,
            **method.settings,
        )
        taken = list(run)
        if output:
            with terminal.writing(output):
                from centroidal.report.pictures import animate

                animate(rows.X, recipe, taken, output)
    summary.show(summary.steps_text(taken))


@contextlib.contextmanager
def _opened(terminal: Terminal, file: Path, reading: ReadOptions) -> Iterator[Source]:
    terminal.progress(f"reading {file}")
    with terminal.announcing_compilation(), open_source(file, reading) as source:
        try:
            yield source
        finally:  # What reading assumed often explains an error.
            terminal.tell(source.notes)
            terminal.end_progress()


def _connected(terminal: Terminal, address: str | None) -> contextlib.AbstractContextManager[None]:
    if address is None:
        return contextlib.nullcontext()
    terminal.progress(f"connecting to {address}")
    from centroidal.cli.remote import connected

    return connected(address)


def _options(source: Source, rows: Encoded, method: Method) -> Options:
    init: Any = method.init
    k = method.k
    if init not in STARTS:
        if not Path(init).exists():
            raise ValueError(f"--init takes k-means++, random or a file, and {init!r} is none.")
        recipe = source.recipe.to_json() if source.preparation else None
        with open_source(Path(init)) as starts:
            init = np.array(_rows_for(starts, recipe, None, rows.X.shape[1]).X)
        k = k or len(init)
    per_cluster = [method.settings.get(name) for name in ("min_size", "max_size")]
    k = k or next((len(sizes) for sizes in per_cluster if isinstance(sizes, list)), None)
    if k and k > rows.X.shape[0]:
        raise ValueError(
            f"{source.name} has only {counted(rows.X.shape[0], 'row')} to cluster: "
            f"too few for {k:,} clusters."
        )
    return Options(n_clusters=k or "auto", init=init, **method.settings)


def _rows_for(
    source: Source, recipe: dict[str, Any] | None, names: tuple[str, ...] | None, width: int
) -> Encoded:
    """The rows of `source` for a model: by its recipe, else by its names, else by position."""
    by_name = Recipe.from_json(recipe) if recipe else names and Recipe.unchanged(names)
    if source.array is not None and not recipe:
        by_name = None
    if not by_name and len(source.names) != width:
        raise ValueError(f"{source.name} has {len(source.names):,} columns, but needs {width:,}.")
    return source.apply(by_name or None)


def _fit(
    X: Any, options: Options, k_max: int | None, **run: Any
) -> tuple[fitting.Fit, "Choice | None"]:
    choice = None
    if options.n_clusters == "auto":
        from centroidal.selection import choose

        choice = choose(X, options, k_max=k_max, **run)
        # One cluster is no answer for an analyst, who gets the best split and is told what it is.
        k = choice.alternatives[0] if choice.k == 1 and choice.alternatives else choice.k
        if k == choice.k:
            return choice.fit, choice
        options = dataclasses.replace(options, n_clusters=k)
    return fitting.fit(X, options, **run), choice


def _cluster(terminal: Terminal, source: Source, rows: Encoded, method: Method) -> Findings:
    options, weights = _options(source, rows, method), source.weights(rows)
    terminal.progress("clustering")
    run: dict[str, Any] = {
        "weights": weights,
        "seed": method.seed,
        "gaps": rows.rows_with_gaps > 0,
        "progress": terminal.progress,
    }
    if method.scheduler is None:
        result, choice = _fit(rows.X, options, method.k_max, **run)
    else:
        from centroidal.cli import remote

        with remote.shared(rows.X) as X:
            result, choice = _fit(X, options, method.k_max, **run)
            result = dataclasses.replace(result, labels=remote.fetched(result.labels))
    if source.preparation:
        names, recipe = tuple(source.recipe.names), source.recipe.to_json()
        model = dataclasses.replace(result.model, feature_names=names, recipe=recipe)
        result = dataclasses.replace(result, model=model)
    return Findings(
        source.name, rows, source.recipe, source.preparation, weights, result, choice, method.seed
    )


def _write(terminal: Terminal, source: Source, findings: Findings, outputs: Outputs) -> None:
    rows, result = findings.rows, findings.fit
    if outputs.model:
        with terminal.writing(outputs.model):
            result.model.save(outputs.model)
    if outputs.labelled:
        with terminal.writing(outputs.labelled):
            source.write(
                outputs.labelled,
                rows.spread(result.labels),
                lambda: rows.spread(findings.distances),
            )
    if (outputs.profile or outputs.report) and not findings.preparation:
        findings = dataclasses.replace(findings, preparation=source.survey(Wishes()))
    if outputs.profile:
        with terminal.writing(outputs.profile):
            write_summary(
                outputs.profile, profile_rows(result.sizes, findings.measures, findings.crosstabs)
            )
    if outputs.report:
        with terminal.writing(outputs.report):
            from centroidal.report.page import write_page

            write_page(outputs.report, findings, source.notes)

"""The three subcommands: what they take. What they do is in `actions`."""

from typing import Annotated

import typer

from centroidal.cli import flags
from centroidal.cli.terminal import session

app = typer.Typer(
    help="Find groups in a table with k-means, and explain them.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"centroidal {version('centroidal')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command()
def fit(
    file: flags.File,
    output: flags.Output = None,
    report: flags.Report = None,
    profile: flags.Profile = None,
    model: flags.SavedModel = None,
    as_json: flags.Json = False,
    columns: flags.Columns = None,
    exclude: flags.Exclude = None,
    weights: flags.Weights = None,
    scale: flags.Scale = None,
    k: flags.Clusters = None,
    k_max: flags.KMax = None,
    seed: flags.Seed = 0,
    metric: flags.Metric = "euclidean",
    effort: flags.Effort = "balanced",
    min_size: flags.MinSize = None,
    max_size: flags.MaxSize = None,
    init: flags.Init = "k-means++",
    n_init: flags.Restarts = None,
    algorithm: flags.Algorithm = "auto",
    max_iter: flags.MaxIter = 300,
    tol: flags.Tol = 1e-4,
    empty: flags.Empty = "farthest",
    threads: flags.Threads = None,
    memory: flags.Memory = None,
    scheduler: flags.Scheduler = None,
    sheet: flags.Sheet = None,
    header_row: flags.HeaderRow = None,
    separator: flags.Separator = None,
    decimal: flags.Decimal = None,
    missing: flags.Missing = None,
    encoding: flags.Encoding = None,
) -> None:
    """Cluster the rows of a file, and say what sets each cluster apart."""
    with session(memory) as terminal:
        from centroidal.cli import actions, arguments

        outputs = arguments.Outputs(output, model, report, profile)
        outputs.check(inputs=[file, init])
        actions.fit(
            terminal,
            file,
            arguments.reading(sheet, header_row, separator, decimal, missing, encoding),
            arguments.wishes(columns, exclude, weights, scale),
            arguments.Method(
                k,
                init,
                seed,
                k_max,
                settings={
                    "n_init": n_init or "auto",
                    "max_iter": max_iter,
                    "tol": tol,
                    "algorithm": algorithm,
                    "effort": effort,
                    "empty": empty,
                    "metric": metric,
                    "min_size": arguments.sizes("--min-size", min_size),
                    "max_size": arguments.sizes("--max-size", max_size),
                    "n_threads": threads,
                },
                scheduler=scheduler,
            ),
            outputs,
            as_json,
        )


@app.command()
def predict(
    model: flags.ModelFile,
    file: flags.File,
    output: flags.Output = None,
    as_json: flags.Json = False,
    threads: flags.Threads = None,
    memory: flags.Memory = None,
    sheet: flags.Sheet = None,
    header_row: flags.HeaderRow = None,
    separator: flags.Separator = None,
    decimal: flags.Decimal = None,
    missing: flags.Missing = None,
    encoding: flags.Encoding = None,
) -> None:
    """Put new rows into a saved model's clusters. Columns are found by name."""
    with session(memory) as terminal:
        from centroidal.cli import actions, arguments

        arguments.Outputs(output).check(inputs=[file, model])
        reading = arguments.reading(sheet, header_row, separator, decimal, missing, encoding)
        actions.predict(terminal, model, file, reading, output, threads, as_json)


@app.command()
def steps(
    file: flags.File,
    k: flags.FixedClusters,
    output: flags.Animation = None,
    columns: flags.Columns = None,
    exclude: flags.Exclude = None,
    weights: flags.Weights = None,
    scale: flags.Scale = None,
    seed: flags.Seed = 0,
    init: flags.Init = "random",
    max_iter: flags.MaxIter = 300,
    tol: flags.Tol = 1e-4,
    empty: flags.Empty = "farthest",
    sheet: flags.Sheet = None,
    header_row: flags.HeaderRow = None,
    separator: flags.Separator = None,
    decimal: flags.Decimal = None,
    missing: flags.Missing = None,
    encoding: flags.Encoding = None,
) -> None:
    """Show Lloyd's algorithm at work: each assignment and each move, listed or as a GIF."""
    with session() as terminal:
        from centroidal.cli import actions, arguments

        arguments.Outputs(animation=output).check(inputs=[file, init])
        settings = {"max_iter": max_iter, "tol": tol, "empty": empty}
        actions.steps(
            terminal,
            file,
            arguments.reading(sheet, header_row, separator, decimal, missing, encoding),
            arguments.wishes(columns, exclude, weights, scale),
            arguments.Method(k, init, seed, settings=settings),
            output,
        )

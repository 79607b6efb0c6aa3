"""The `centroidal` command. Heavy libraries are imported only once a subcommand runs."""

import gc
import signal
import sys

from centroidal.cli.commands import app


def main() -> None:
    # Imports make many objects and little garbage. Searching them for cycles, as they arrive and
    # again on the way out, is much of a short run.
    gc.set_threshold(200_000)
    # Unwind when a job scheduler ends the process, so that drafts and temporary files go too.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app(prog_name="centroidal")
    finally:
        gc.freeze()

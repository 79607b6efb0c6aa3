"""The `centroidal` command. Heavy libraries are imported only once a subcommand runs."""

from centroidal.cli.commands import app


def main() -> None:
    app(prog_name="centroidal")

"""`python -m centroidal` runs the command."""

from centroidal.cli import main

main()

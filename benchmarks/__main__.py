"""Run the suites, and rewrite their sections of docs/benchmarks.md.

    python -m benchmarks [SUITE ...] [--only TEXT] [--dry]

A suite is a module in `suites/` with a `TITLE`, a `METHOD` and `run(measure)`, which returns
Markdown. `measure(function, *args)` calls a function of that module in a process of its own,
with each peer's best BLAS kernel, and returns its result: None if it was `Unavailable`.
"""

import argparse
import importlib
import pkgutil
import re
from pathlib import Path

from benchmarks import suites
from benchmarks.harness import Measure, describe_machine

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"


def rewrite(name, text):
    opening, closing = f"<!-- {name} -->", f"<!-- /{name} -->"
    page, section = PAGE.read_text(), f"{opening}\n{text.strip()}\n{closing}"
    page, found = re.subn(f"{opening}.*{closing}", lambda _: section, page, flags=re.DOTALL)
    PAGE.write_text(page if found else f"{page}\n{section}\n")


def main():
    names = [module.name for module in pkgutil.iter_modules(suites.__path__)]
    parser = argparse.ArgumentParser(description="Measure Centroidal beside its peers.")
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(names))
    parser.add_argument("--only", default="", help="workloads that match this; implies --dry")
    parser.add_argument("--dry", action="store_true", help="print, and leave the docs alone")
    args = parser.parse_args()
    writes = not (args.dry or args.only)
    for name in args.suites or names:
        suite = importlib.import_module(f"benchmarks.suites.{name}")
        results = suite.run(Measure(args.only, PAGE.parent / "images" if writes else None))
        print(f"\n{suite.TITLE}\n\n{results}\n")
        if writes:
            rewrite(name, f"## {suite.TITLE}\n\n{suite.METHOD.strip()}\n\n{results}")
            rewrite("machine", describe_machine())


if __name__ == "__main__":
    main()

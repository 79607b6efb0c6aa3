"""The tree itself: imports run one way, and the package installs and runs elsewhere."""

import ast
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "src" / "centroidal"
LAYERS = [
    "__init__ __main__",
    "cli estimators",
    "report",
    "plot tables",
    "selection",
    "metrics",
    "spread",
    "streaming",
    "fitting",
    "model",
    "engine",
    "executors",
    "checks",
    "blocks",
    "kernels files",
]
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names.split()}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize(
    "path", sorted(PACKAGE.rglob("*.py")), ids=lambda p: str(p.relative_to(PACKAGE))
)
def test_imports_run_down(path):
    home = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
    for name in imports(path):
        package, _, rest = name.partition(".")
        place = rest.partition(".")[0]
        if package == "centroidal" and place != home:
            assert DEPTH[place] > DEPTH[home], name
        assert package != "sklearn" or home == "estimators"
        assert not name.startswith("sklearn.cluster")


def test_an_installed_wheel_runs_outside_the_checkout(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    (wheel,) = tmp_path.glob("*.whl")
    install = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-index",
        "--target",
        "site",
        wheel,
    ]
    subprocess.run(install, cwd=tmp_path, check=True, capture_output=True)
    command = [
        "site/bin/centroidal",
        "fit",
        ROOT / "examples/customers.csv",
        "-k",
        "3",
        "--report",
        "r.html",
    ]
    env = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    subprocess.run(command, cwd=tmp_path, env=env, check=True, capture_output=True)
    assert "<html" in (tmp_path / "r.html").read_text(encoding="utf-8")
    assert list(tmp_path.glob("site/centroidal/kernels/__pycache__/*.nbi"))

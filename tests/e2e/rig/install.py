"""oopswatch as a user gets it: built, and installed outside the checkout."""

import shutil
import sys

from tests.e2e.rig.cache import run
from tests.support.logs import ROOT

PIP = (sys.executable, "-m", "pip", "--disable-pip-version-check")


def build_wheel(folder):
    """Build from a copy, so that nothing left in the checkout's build/ can end up in the wheel."""
    source = folder / "source"
    leftovers = shutil.ignore_patterns("__pycache__", "*.egg-info")
    shutil.copytree(ROOT / "daemon", source / "daemon", ignore=leftovers)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    run(*PIP, "wheel", "--no-deps", "--wheel-dir", folder, source)
    [wheel] = folder.glob("*.whl")
    return wheel


def install(requirement, venv):
    """Install into a new virtual environment, and return the path of its `oopswatch`."""
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    pins = ROOT / "constraints.txt"
    run(*PIP, "--python", venv / "bin" / "python", "install", "--constraint", pins, requirement)
    return venv / "bin" / "oopswatch"

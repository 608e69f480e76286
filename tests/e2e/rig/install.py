"""oopswatch as a user gets it: built, and installed outside the checkout."""

import shutil
import sys

from tests.e2e.rig.cache import run
from tests.support.logs import ROOT

PIP = (sys.executable, "-m", "pip", "--disable-pip-version-check")


def copy_checkout(source):
    """What installing needs of a clone, and nothing that earlier builds left in ours."""
    leftovers = shutil.ignore_patterns("__pycache__", "*.egg-info")
    for name in ("daemon", "systemd"):
        shutil.copytree(ROOT / name, source / name, ignore=leftovers)
    for name in ("pyproject.toml", "constraints.txt", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    return source


def build_wheel(folder):
    run(*PIP, "wheel", "--no-deps", "--wheel-dir", folder, copy_checkout(folder / "source"))
    [wheel] = folder.glob("*.whl")
    return wheel


def build_package(folder):
    source = copy_checkout(folder / "source")
    shutil.copytree(ROOT / "docs", source / "docs")
    run(sys.executable, source / "systemd" / "debian" / "build.py", folder)
    [package] = folder.glob("*.deb")
    return package


def install(requirement, venv):
    """Install into a new virtual environment, and return the path of its `oopswatch`."""
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    pins = ROOT / "constraints.txt"
    run(*PIP, "--python", venv / "bin" / "python", "install", "--constraint", pins, requirement)
    return venv / "bin" / "oopswatch"

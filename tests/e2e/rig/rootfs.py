"""A small Debian 12 with systemd and Python, for guests and as a base image. Needs root."""

import os
import shutil
import tomllib

from tests.e2e.rig.cache import cached, run
from tests.e2e.rig.install import PIP
from tests.support.logs import ROOT

SUITE = "bookworm"
PYTHON_VERSION = "3.11"
PACKAGES = ("dbus", "kmod", "python3-venv", "systemd", "systemd-sysv", "udev")
WITHOUT_WHEELS = ("nkeys",)  # Pure Python, but published as source only.
OFFLINE_PIP = "[global]\nno-index = true\nfind-links = /wheelhouse\n"


def copy_debian(root):
    """Make `root` a fresh system whose pip finds our dependencies without a network."""
    assert os.geteuid() == 0, "building a Debian system needs root"
    run("cp", "--archive", "--no-target-directory", _bootstrapped() / "root", root)
    shutil.copytree(_wheelhouse(), root / "wheelhouse")
    (root / "wheelhouse").chmod(0o755)
    (root / "etc" / "pip.conf").write_text(OFFLINE_PIP)
    return root


def run_inside(root, script):
    """Run a shell script in `root`, at the host's speed and with no network."""
    environment = {"PATH": "/usr/sbin:/usr/bin", "HOME": "/root", "LANG": "C.UTF-8"}
    return run("unshare", "--net", "chroot", root, "sh", "-ec", script, env=environment)


def precompile(root, package):
    """Leave the bytecode that installing `package` makes, which takes minutes under emulation."""
    run("dpkg-deb", "--extract", package, root / "unpacked")
    run_inside(
        root,
        """
        mv /unpacked/usr/lib/oopswatch /usr/lib/ && rm -r /unpacked
        python3 -m compileall -q /usr/lib/oopswatch
        find /usr/lib/oopswatch -type f ! -name '*.pyc' -delete
        """,
    )


def _bootstrapped():
    def build(folder):
        options = ("--mode=root", "--variant=apt", f"--include={','.join(PACKAGES)}")
        options += ('--aptopt=Acquire::Retries "3"',)
        no_manuals = "--dpkgopt=path-exclude=/usr/share/{}/*"
        options += tuple(map(no_manuals.format, ("doc", "locale", "man")))
        # In a mount namespace of its own, so that an interrupted build leaves nothing mounted.
        run("unshare", "--mount", "mmdebstrap", *options, SUITE, folder / "root", _mirror())

    return cached("debian", (SUITE, PACKAGES), build)


def _mirror():
    """The one that this machine's apt uses."""
    query = ("--format", "$(REPO_URI)", "Origin: Debian", f"Codename: {SUITE}")
    return run("apt-get", "indextargets", *query).split()[0]


def _wheelhouse():
    pyproject = tomllib.loads((ROOT / "pyproject.toml").read_text())
    project, pins = pyproject["project"], ROOT / "constraints.txt"
    wanted = [*pyproject["build-system"]["requires"], *project["dependencies"]]
    for extra, requirements in project["optional-dependencies"].items():
        wanted += requirements if extra != "dev" else ()

    def build(folder):
        pinned = ("--constraint", pins, "--find-links", folder)
        run(*PIP, "wheel", *pinned, "--no-deps", "--wheel-dir", folder, *WITHOUT_WHEELS)
        target = ("--only-binary=:all:", "--python-version", PYTHON_VERSION, "--dest", folder)
        run(*PIP, "download", *pinned, *target, *wanted)

    return cached("wheelhouse", (wanted, pins.read_text()), build)

"""Keeps what is slow to fetch or build from one run to the next."""

import fcntl
import hashlib
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.support.logs import ROOT

CACHE = ROOT / ".cache" / "e2e"


def cached(name, inputs, build):
    """The folder that `build(folder)` filled, built again only when `inputs` change."""
    folder = CACHE / f"{name}-{hashlib.sha256(repr(inputs).encode()).hexdigest()[:12]}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"{folder.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Another run may be building the same.
        if not folder.exists():
            _build_aside(folder, build)
    return folder


def _build_aside(folder, build):
    """An interrupted build is never taken for a whole one."""
    draft = Path(tempfile.mkdtemp(prefix="draft-", dir=CACHE))
    try:
        build(draft)
        draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def run(*command, **options):
    """Run a tool and return its output. A failure shows what it printed."""
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, f"{command} failed:\n{done.stdout}{done.stderr}"
    return done.stdout

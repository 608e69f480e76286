"""Kills the daemon over and over while crashes stream in, and audits what it counted and announced.

Run it from the repository's root: python -m benchmarks.kills
"""

import argparse
import io
import sys
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.e2e.faults.kill_run import kill_run


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=500)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--command", default=Path(sys.executable).with_name("oopswatch"))
    parser.add_argument("--keep", type=Path, help="an empty folder to leave the evidence in")
    options = parser.parse_args()

    def progress(number):
        print(f"kill {number} of {options.kills}", end="\r", file=sys.stderr)

    with TemporaryDirectory() as scratch, redirect_stdout(io.StringIO()):  # The daemon's logs.
        folder = (options.keep or Path(scratch)).absolute()
        audit = kill_run([options.command], folder, options.kills, options.seed, progress)
    print(f"{options.kills} kills, seed {options.seed}".ljust(30))
    for console, crashes in audit.due.items():
        print(f"crashes due from the {console}: {crashes:,}")
    print(f"crashes on the socket that were not spooled whole: {audit.unspooled:,}")
    print(f"bugs: {audit.bugs:,}")
    print(f"alerts sent again under the same id: {audit.redeliveries:,}")
    print(f"broken promises: {len(audit.faults)}", *audit.faults, sep="\n")
    return 1 if audit.faults else 0


if __name__ == "__main__":
    sys.exit(main())

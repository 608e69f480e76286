"""Measures the installed daemon from outside, and exits with 1 if a target is missed.

Run it as `python -m benchmarks.load` in the checkout, on a quiet machine. Targets are in brackets.
"""

import argparse
import os
import platform
import re
import resource
import sys
import tempfile
from pathlib import Path

from benchmarks.load import cases, text
from tests.e2e.rig.install import build_wheel, install

CASES = {
    case.__name__.replace("_", "-"): case
    for case in (
        cases.steady,
        cases.one_guest,
        cases.twenty_guests,
        cases.real_guest,
        cases.idle_sockets,
        cases.idle_files,
        cases.chatter_flood,
        cases.warning_flood,
        cases.tangle_flood,
        cases.catch_up,
        cases.capacity,
    )
}
MARKS = {True: "ok", False: "MISSED", None: ""}


def parse_options():
    parser = argparse.ArgumentParser("python -m benchmarks.load", description=__doc__)
    add = parser.add_argument
    add("cases", nargs="*", metavar="CASE", help=f"{', '.join(CASES)}; default: all")
    add("--daemon", metavar="PATH", help="an oopswatch command; default: install the checkout")
    add("--consoles", type=int, default=1000, help="default: 1000")
    add("--seconds", type=float, default=120, help="of steady; others take less; default: 120")
    add("--boot-log", type=Path, default=text.BOOT_LOG, metavar="PATH", help="one with no crash")
    add("--gigabytes", type=float, default=2, help="the file of catch-up; default: 2")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"no case {min(unknown)}; choose from {', '.join(CASES)}")
    return options


def hardware():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = model[1] if model else platform.machine()
    return f"{os.cpu_count()} cores of {processor}, Python {platform.python_version()}"


def main():
    options = parse_options()
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    print(f"{hardware()}, load average {os.getloadavg()[0]:.1f}; {options.consoles} consoles")
    missed = False
    with tempfile.TemporaryDirectory() as folder:
        options.daemon = options.daemon or install(build_wheel(Path(folder)), Path(folder, "venv"))
        for name in options.cases or CASES:
            print(f"\n{name}: {CASES[name].__doc__}", flush=True)
            for figure in CASES[name](options):
                print(f"  {MARKS[figure.is_met]:6} {figure.text}", flush=True)
                missed |= figure.is_met is False
    return missed


if __name__ == "__main__":
    sys.exit(main())

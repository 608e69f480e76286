"""Takes the daemon past each limit under a memory cap, and prints its time and peak memory.

Run it from the repository's root: python -m benchmarks.limits
"""

import argparse
import io
import re
import resource
import sys
import time
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.e2e.faults import oversized
from tests.e2e.faults.bench import bench_in

SIZE = 1 << 30
CASES = {
    "nothing": lambda bench, daemon, size: None,
    "a line of 1 GiB, file": oversized.long_line,
    "a line of 1 GiB, socket": partial(oversized.long_line, through="socket"),
    "a report of 1 GiB, file": oversized.endless_report,
    "a report of 1 GiB, socket": partial(oversized.endless_report, through="socket"),
    "100 open dumps": oversized.open_dumps,
    "a request of 1 GiB": oversized.big_request,
    "1,010 senders": oversized.senders,
    "10,010 consoles": oversized.consoles,
    "100,050 bugs": oversized.bugs,
}


def measure(command, case):
    with (
        TemporaryDirectory() as scratch,
        redirect_stdout(io.StringIO()),  # The daemon's log.
        bench_in(Path(scratch), command) as bench,
        oversized.capped_daemon(bench) as daemon,
    ):
        began = time.perf_counter()
        case(bench, daemon, SIZE)
        status = Path(f"/proc/{daemon.process.pid}/status").read_text()
        return time.perf_counter() - began, int(re.search(r"VmHWM:\s+(\d+)", status)[1])


def measure_parse(command):
    """Comes first, since its peak is that of all children so far."""
    with TemporaryDirectory() as scratch:
        began = time.perf_counter()
        oversized.compressed_bomb([command], Path(scratch))
        return time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss


def show(name, seconds, peak_kib):
    print(f"{name:28}{seconds:8.1f} s{peak_kib / 1024:8.0f} MiB", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--command", type=Path, default=Path(sys.executable).with_name("oopswatch"))
    command = parser.parse_args().command
    show("parse, 10 GiB compressed", *measure_parse(command))
    for name, case in CASES.items():
        show(name, *measure(command, case))


if __name__ == "__main__":
    main()

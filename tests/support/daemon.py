"""`oopswatch watch` as a real process, seen from outside."""

import json
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from prometheus_client.parser import text_string_to_metric_families

from tests.support.waiting import DEADLINE_S, wait_until

FROM_CHECKOUT = (sys.executable, "-m", "oopswatch")


class Daemon:
    def __init__(self, process, log_path):
        self.process = process
        self._log_path = log_path
        self.url = wait_until(self._started)["url"]

    def log(self, event=None):
        """The log's records so far, or those of one event."""
        *lines, _unfinished = self._log_path.read_text().split("\n")
        assert all(line.startswith("{") for line in lines), "\n".join(lines)
        records = map(json.loads, lines)
        return [record for record in records if event in (None, record["event"])]

    def get(self, path):
        with build_opener(ProxyHandler({})).open(self.url + path, timeout=DEADLINE_S) as response:
            return response.read().decode()

    def metric(self, name, **labels):
        """The sum of the series that have these labels. There must be one."""
        values = [
            sample.value
            for family in text_string_to_metric_families(self.get("/metrics"))
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        ]
        assert values, f"no series {name} {labels}"
        return sum(values)

    def stop(self, signal_number=signal.SIGTERM):
        """Signal it and return its exit status."""
        self.process.send_signal(signal_number)
        return self.process.wait(DEADLINE_S)

    def _started(self):
        started = self.log("watching")
        assert started or self.process.poll() is None, self._log_path.read_text()
        return started and started[0]


@contextmanager
def running_daemon(*arguments, command=FROM_CHECKOUT, **options):
    """Start `watch` on a free loopback port. Its log is printed, for pytest to show on failure."""
    command = [*command, "watch", "--listen", "127.0.0.1:0", *map(str, arguments)]
    with (
        tempfile.NamedTemporaryFile() as log,
        subprocess.Popen(command, stderr=log, **options) as process,
    ):
        try:
            yield Daemon(process, Path(log.name))
        finally:
            process.kill()
            print(Path(log.name).read_text())


def spooled(state):
    """All that the only console of a state folder has printed."""
    return b"".join(path.read_bytes() for path in sorted(state.glob("spool/*/*.log")))

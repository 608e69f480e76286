"""The daemon under test, as /proc, its metrics and its webhook show it."""

import json
import os
import re
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

from tests.support.daemon import Daemon

USUAL_DESCRIPTOR_LIMIT = 1024

_CONFIG = """
[[webhook]]
url = "http://127.0.0.1:{port}/"
storm_alerts = 0  # A digest would hide when each alert was ready.
"""


class Alert(NamedTuple):
    at: float
    title: str


class Usage(NamedTuple):
    at: float
    cpu_s: float
    loop_cpu_s: float
    """Of the main thread alone."""
    starved_s: float
    """How long the main thread was ready to run, and had no core."""
    megabytes: float


class Subject(Daemon):
    def __init__(self, process, log_path, alerts):
        super().__init__(process, log_path)
        self.alerts = alerts
        self._proc = Path(f"/proc/{process.pid}")

    def usage(self):
        loop = self._proc / "task" / str(self.process.pid)
        starved_s = int((loop / "schedstat").read_text().split()[1]) / 1e9
        megabytes = self._megabytes("VmRSS")
        return Usage(time.monotonic(), _cpu_s(self._proc), _cpu_s(loop), starved_s, megabytes)

    def peak_megabytes(self):
        return self._megabytes("VmHWM")

    def descriptors(self):
        return sum(1 for _ in (self._proc / "fd").iterdir())

    def reaches(self, wanted, name, limit_s, poll_s=0.5, **labels):
        """Whether a metric gets to `wanted` in time."""
        until = time.monotonic() + limit_s
        while self.metric(name, **labels) < wanted:
            if time.monotonic() > until:
                return False
            time.sleep(poll_s)
        return True

    def _megabytes(self, field):
        status = (self._proc / "status").read_text()
        return int(re.search(rf"{field}:\s*(\d+) kB", status)[1]) * 1024 / 1e6


def _cpu_s(proc):
    user, system = (proc / "stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


@contextmanager
def subject(command, folder, *arguments):
    """`oopswatch watch` with default settings, started with a login shell's descriptor limit."""
    config, log_path = folder / "oopswatch.toml", folder / "daemon.log"
    limited = ["prlimit", f"--nofile={USUAL_DESCRIPTOR_LIMIT}:", command, "watch", *arguments]
    options = ["--config", config, "--state", folder / "state", "--listen", "127.0.0.1:0"]
    with _webhook() as (port, alerts), log_path.open("wb") as log:
        config.write_text(_CONFIG.format(port=port))
        with subprocess.Popen([*limited, *options], stderr=log) as process:
            try:
                yield Subject(process, log_path, alerts)
            finally:
                process.kill()


@contextmanager
def _webhook():
    alerts = []

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def handle(self):
            with suppress(ConnectionError):  # The daemon is killed in the end.
                super().handle()

        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            alerts.append(Alert(time.monotonic(), json.loads(body)["bug"]["title"]))
            self.wfile.write(b"HTTP/1.1 204 No Content\r\n\r\n")

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_port, alerts
        finally:
            server.shutdown()

"""nats-server on loopback, alone or as a cluster."""

import asyncio
import json
import subprocess
from contextlib import ExitStack, contextmanager
from functools import cache
from urllib.request import ProxyHandler, build_opener

import nats

from tests.e2e.rig.debian import unpack
from tests.support.ports import free_port
from tests.support.waiting import DEADLINE_S, wait_until


@cache
def _program():
    return unpack("nats-server") / "usr/sbin/nats-server"


class Server:
    """It keeps its ports and its files from one start to the next."""

    def __init__(self, folder, ports, settings=""):
        port, self._monitor = ports
        self.name, self.address = folder.name, f"127.0.0.1:{port}"
        self.url = f"nats://{self.address}"
        self._folder, self._process = folder, None
        folder.mkdir()
        (folder / "nats.conf").write_text(f"""
            server_name: {self.name}
            listen: {self.address}
            http: 127.0.0.1:{self._monitor}
            jetstream {{ store_dir: "{folder}" }}
            {settings}
        """)

    def start(self):
        command = [_program(), "--config", "nats.conf", "--log", "nats.log"]
        self._process = subprocess.Popen(command, cwd=self._folder)
        wait_until(self._is_listening)

    def kill(self):
        if self._process:
            self._process.kill()
            self._process.wait()

    def jetstream(self):
        """What its monitoring port says of JetStream."""
        url = f"http://127.0.0.1:{self._monitor}/jsz?streams=true&config=true"
        with build_opener(ProxyHandler({})).open(url, timeout=DEADLINE_S) as response:
            return json.load(response)

    def stream(self, name="oopswatch"):
        """A stream's `config`, `state` and `cluster`; None if this server has no such stream."""
        accounts = self.jetstream().get("account_details", ())
        streams = (each for account in accounts for each in account.get("stream_detail", ()))
        return next((each for each in streams if each["name"] == name), None)

    def ask(self, question):
        """The result of `await question(js)`, on a connection of its own."""

        async def connected():
            async with await nats.connect(self.url) as client:
                return await question(client.jetstream(timeout=DEADLINE_S))

        return asyncio.run(connected())

    def _is_listening(self):
        log = self._folder / "nats.log"
        assert self._process.poll() is None, log.exists() and log.read_text()
        return log.exists() and "Server is ready" in log.read_text().rpartition("Starting nats")[2]


@contextmanager
def _running(servers):
    with ExitStack() as stack:
        for server in servers:
            stack.callback(server.kill)
            server.start()
        yield


@contextmanager
def nats_server(folder, settings=""):
    server = Server(folder / "nats", (free_port(), free_port()), settings)
    with _running([server]):
        yield server


@contextmanager
def nats_cluster(folder):
    """Three servers, once they have chosen a leader."""
    ports = [free_port() for _ in range(9)]
    routes = ", ".join(f'"nats://127.0.0.1:{port}"' for port in ports[:3])
    servers = [
        Server(
            folder / f"nats-{n}",
            (ports[3 + n], ports[6 + n]),
            f"cluster {{ name: lab, listen: 127.0.0.1:{ports[n]}, routes: [{routes}] }}",
        )
        for n in range(3)
    ]
    with _running(servers):
        wait_until(lambda: all(s.jetstream()["meta_cluster"].get("leader") for s in servers))
        yield servers

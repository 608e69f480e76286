"""The peers of a daemon under test: a guest's socket, a webhook and a client of its API."""

import json
import socket
import threading
from collections import defaultdict
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.error import HTTPError

from tests.support.waiting import DEADLINE_S


class Guest:
    """A serial port on a unix socket. Like QEMU's, it discards output while nobody listens."""

    def __init__(self, path):
        self.source = f"unix:{path}"
        self._server = socket.create_server(str(path), family=socket.AF_UNIX)
        self._server.setblocking(False)
        self._client = None

    def is_connected(self):
        """Take up the latest connection, and say whether there is one."""
        with suppress(BlockingIOError):
            while True:
                client, _ = self._server.accept()
                self._hang_up()
                self._client = client
                client.settimeout(DEADLINE_S)
        return self._client is not None

    def write(self, data):
        """Raises TimeoutError if the daemon stops reading."""
        if self.is_connected():
            try:
                self._client.sendall(data)
            except ConnectionError:
                self._hang_up()

    def close(self):
        self._hang_up()
        self._server.close()

    def _hang_up(self):
        if self._client:
            self._client.close()
        self._client = None


def accept(request):
    request.send_response(204)
    request.end_headers()


class Hook(ThreadingHTTPServer):
    """A webhook that answers as `answer` does. Its port refuses connections until `start`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler, bind_and_activate=False)
        self.server_bind()
        self.url = f"http://127.0.0.1:{self.server_port}/hook"
        self.answer = accept
        self.requests = []
        self.is_started = False

    def start(self):
        self.server_activate()
        threading.Thread(target=self.serve_forever, args=[0.02]).start()
        self.is_started = True

    def announced(self):
        """The ids under which each title was announced as a new bug."""
        ids = defaultdict(set)
        for alert in list(self.requests):
            if alert["event"] == "bug.new":
                ids[alert["bug"]["title"]].add(alert["id"])
        return dict(ids)

    def table(self, name="hook", **keys):
        """Its part of a configuration file. No digest gathers its alerts."""
        return toml_table("webhook", name=name, url=self.url, storm_alerts=0, **keys)


class _Handler(BaseHTTPRequestHandler):
    def handle(self):
        with suppress(ConnectionError, json.JSONDecodeError):  # The daemon may go at any moment.
            super().handle()

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(json.loads(body))
        self.server.answer(self)

    def log_message(self, *_):
        pass


@contextmanager
def webhook(*, started=True):
    with Hook() as hook:
        if started:
            hook.start()
        try:
            yield hook
        finally:
            if hook.is_started:
                hook.shutdown()


def toml_table(array, /, **keys):
    return f"[[{array}]]\n" + "".join(f"{key} = {json.dumps(each)}\n" for key, each in keys.items())


def health(daemon):
    try:
        return json.loads(daemon.get("/healthz"))
    except HTTPError as failing:
        with failing:
            return json.load(failing)


def problems(daemon):
    """What health says is wrong, as one text; empty if all is well."""
    return "\n".join(health(daemon)["problems"])


def listed(daemon, route):
    """Every item of one of the API's lists."""
    cursor = ""
    while True:
        page = json.loads(daemon.get(f"/api/v1/{route}?limit=500{cursor}"))
        yield from page["items"]
        if not page["next"]:
            return
        cursor = f"&cursor={page['next']}"


def counts(daemon):
    """Each bug's title and count."""
    return {bug["title"]: bug["count"] for bug in listed(daemon, "bugs")}


def latest_crash(daemon, title):
    """The record of the latest crash of the bug with this title; None if there is no such bug."""
    for bug in listed(daemon, "bugs"):
        if bug["title"] == title:
            return json.loads(daemon.get(f"/api/v1/bugs/{bug['id']}"))["crash"]
    return None

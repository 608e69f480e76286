"""The Compute Engine API and Google's token service, on loopback, as their documents have them."""

import json
import math
import re
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import cache
from itertools import count

from aiohttp import web
from aiohttp.test_utils import TestServer
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

PROJECT, ZONE = "lab", "europe-west4-a"
WINDOW_BYTES = 1024 * 1024

_serial_numbers = count(1)


@dataclass
class Vm:
    name: str
    zone: str = ZONE
    labels: dict = field(default_factory=dict)
    output: bytes = b""
    status: str = "RUNNING"
    id: int = field(default_factory=_serial_numbers.__next__)
    starts: int = 0
    startup_script: str = ""

    def start(self, output=b""):
        self.status, self.output, self.starts = "RUNNING", output, self.starts + 1

    def matches(self, terms):
        return all(
            self.labels.get(key) == value if value else key in self.labels for key, value in terms
        )

    def resource(self):
        return {
            "id": str(self.id),
            "name": self.name,
            "zone": f"https://www.googleapis.com/compute/v1/projects/{PROJECT}/zones/{self.zone}",
            "status": self.status,
            "lastStartTimestamp": f"2026-01-01T00:{self.starts:02}:00.000-08:00",
            "metadata": {"items": [{"key": "startup-script", "value": self.startup_script}]},
        }


def error(status, reason, message):
    body = {"code": status, "message": message, "errors": [{"reason": reason}]}
    return web.json_response({"error": body}, status=status)


def masked(reply, request):
    """A partial response: `fields` is a list of `a/b` paths, each perhaps with `(c,d)` after it."""

    def select(value, paths):
        if [] in paths:
            return value
        if isinstance(value, list):
            return [select(item, paths) for item in value]
        below = {key: [path[1:] for path in paths if path[0] in (key, "*")] for key in value}
        return {key: select(value[key], below[key]) for key in value if below[key]}

    terms = re.findall(r"([^,()]+)(?:\(([^)]*)\))?", request.query.get("fields", "*"))
    paths = [
        [*path.split("/"), *filter(None, [leaf])]
        for path, leaves in terms
        for leaf in leaves.split(",")
    ]
    return web.json_response(select(reply, paths))


class Compute:
    def __init__(self, clock):
        self._clock = clock
        self.vms = {}
        self.failure = None
        """The status, reason and message with which to answer every request."""
        self.failures_left = math.inf
        self.page_size, self.reply_bytes = 2, 64 * 1024
        """The most instances, and the most output, in one reply. Google documents neither."""
        self.unreachable, self.warns_of_zones = set(), False
        self.tokens, self.token_life_s, self.tokens_issued = set(), 3600, 0
        self.requests = []
        """The monotonic time of each request to the API."""
        self.options = ""

    def add(self, name, **details):
        self.vms[name] = Vm(name, **details)
        return self.vms[name]

    def source(self, place, options=""):
        """A SOURCE string that leads to this server alone, for tokens too."""
        return f"gce:{place}?{self.options}&{options}"

    def application(self):
        project = f"/compute/v1/projects/{PROJECT}"
        application = web.Application(middlewares=[self._admit])
        application.router.add_post("/token", self._token)
        application.router.add_get(project + "/aggregated/instances", self._list)
        application.router.add_get(project + "/zones/{zone}/instances", self._list)
        application.router.add_get(project + "/zones/{zone}/instances/{name}", self._get)
        application.router.add_get(project + "/zones/{zone}/instances/{name}/serialPort", self._get)
        return application

    @web.middleware
    async def _admit(self, request, handler):
        if request.path != "/token":
            self.requests.append(self._clock.monotonic())
            if request.headers["Authorization"].removeprefix("Bearer ") not in self.tokens:
                return error(401, "authError", "Invalid Credentials")
            if self.failure and self.failures_left:
                self.failures_left -= 1
                return error(*self.failure)
        return await handler(request)

    async def _token(self, request):
        assert (await request.post())["grant_type"].endswith("jwt-bearer")
        self.tokens_issued += 1
        self.tokens.add(token := f"token-{self.tokens_issued}")
        return web.json_response({"access_token": token, "expires_in": self.token_life_s})

    async def _get(self, request):
        vm = self.vms.get(request.match_info["name"])
        if not vm or vm.zone != request.match_info["zone"]:
            return error(404, "notFound", "The resource was not found")
        if not request.path.endswith("/serialPort"):
            return masked(vm.resource(), request)
        if vm.status != "RUNNING":
            return error(400, "resourceNotReady", "The resource is not ready")
        asked, end = int(request.query["start"]), len(vm.output)
        start = min(max(asked if asked >= 0 else end + asked, end - WINDOW_BYTES, 0), end)
        end = min(end, start + self.reply_bytes)
        contents = vm.output[start:end].decode(errors="replace")
        return web.json_response({"contents": contents, "start": str(start), "next": str(end)})

    async def _list(self, request):
        zone, first = request.match_info.get("zone"), int(request.query.get("pageToken", 0))
        terms = re.findall(r'\(labels\.(\w+)(?::\*| = "(\w+)")\)', request.query.get("filter", ""))
        vms = [vm for vm in self.vms.values() if zone in (None, vm.zone) and vm.matches(terms)]
        vms = [vm for vm in vms if vm.zone not in self.unreachable]
        page = vms[first : first + self.page_size]
        reply = (
            {"nextPageToken": str(first + self.page_size)}
            if first + self.page_size < len(vms)
            else {}
        )
        if not zone:
            reply["items"] = {"zones/empty": {"warning": {"code": "NO_RESULTS_ON_PAGE"}}}
            zones = [f"zones/{each}" for each in self.unreachable]
            if self.warns_of_zones:
                reply["items"] |= {zone: {"warning": {"code": "UNREACHABLE"}} for zone in zones}
            else:
                reply["unreachables"] = zones
            for vm in page:
                scope = reply["items"].setdefault(f"zones/{vm.zone}", {"instances": []})
                scope["instances"].append(vm.resource())
        elif page:
            reply["items"] = [vm.resource() for vm in page]
        return masked(reply, request)


@cache
def _private_key():
    return rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


@asynccontextmanager
async def compute_api(key_file, clock):
    """A running server. A service account's key that it accepts is written to `key_file`."""
    compute = Compute(clock)
    async with TestServer(compute.application(), host="127.0.0.1") as server:
        url = f"http://127.0.0.1:{server.port}"
        key = {
            "type": "service_account",
            "client_email": "oopswatch@lab.invalid",
            "private_key": _private_key().decode(),
            "token_uri": f"{url}/token",
        }
        key_file.write_text(json.dumps(key))
        compute.options = f"endpoint={url}&credentials={key_file}"
        yield compute

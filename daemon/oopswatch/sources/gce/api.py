"""The three calls to the Compute Engine API that reading consoles takes."""

import json
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any, NamedTuple, Self, TypeVar

import aiohttp
from msgspec import Struct, ValidationError, convert, field

from oopswatch.runtime.backoff import backoff_s
from oopswatch.runtime.clock import Clock
from oopswatch.runtime.network import proxy_for
from oopswatch.sources.base import Disconnected, Refused, SourceError
from oopswatch.sources.gce.rate_limit import limiter_for
from oopswatch.sources.gce.settings import GceSettings
from oopswatch.sources.gce.tokens import Tokens

REQUEST_TIMEOUT_S = 30.0
PAGE_SIZE = 500
MAX_PAGES = 200

MAX_REPLY_BYTES = 16 * 1024 * 1024
"""A console's whole window is 1 MB, and up to six times that as JSON."""

MAX_MESSAGE_CHARACTERS = 300

SERVER_ERROR_RETRIES = 3
"""The API answers 5xx now and then. This many in a row are retried before a console is down."""

FIRST_RETRY_S, LONGEST_RETRY_S = 1.0, 4.0

_FIELDS = "id,name,zone,status,lastStartTimestamp"
"""Without this mask, each instance comes with up to 512 kB of metadata."""

_RATE_LIMITS = frozenset({"rateLimitExceeded", "userRateLimitExceeded"})
_HAS_CONSOLE = frozenset({"RUNNING", "STOPPING", "PENDING_STOP", "SUSPENDING"})

_TROUBLE = "items/*/warning/code,unreachables"
"""The two ways in which the API tells of a zone that it could not list."""

_Reply = TypeVar("_Reply", bound=Struct)


class RateLimited(SourceError):
    """The project's quota is used up for now."""


class Instance(Struct):
    """A virtual machine."""

    id: str
    name: str
    status: str
    zone_url: str = field(name="zone")
    started_at: str = field(default="", name="lastStartTimestamp")

    @property
    def zone(self) -> str:
        return self.zone_url.rpartition("/")[2]

    @property
    def run(self) -> str:
        """Changes when it is stopped and started, or made anew under its old name."""
        return f"{self.id}@{self.started_at}"

    @property
    def has_console(self) -> bool:
        return self.status in _HAS_CONSOLE


class SerialOutput(Struct):
    """Some of a serial port's output. The offsets count bytes, which `contents` need not match."""

    contents: str = ""
    start: int = 0
    next: int = 0


class _Scope(Struct):
    instances: list[Instance] = []
    warning: dict[str, object] = {}


class _Page(Struct, rename="camel"):
    items: list[Instance] | dict[str, _Scope] = []
    """A zone's instances, or a project's by their zone."""
    unreachables: list[str] = []
    next_page_token: str = ""


class Listing(NamedTuple):
    """The instances that match, and the zones that could not be listed."""

    instances: list[Instance]
    unreachable_zones: set[str]


class ComputeApi:
    """One project's API, usable inside `async with`. Failures are `SourceError`s."""

    def __init__(self, settings: GceSettings, clock: Clock) -> None:
        self._settings, self._clock = settings, clock
        self._tokens = Tokens(settings.credentials)
        self._limiter = limiter_for(settings.endpoint, settings.project, clock)
        self._proxy = proxy_for(settings.endpoint)

    async def __aenter__(self) -> Self:
        self._session = aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(REQUEST_TIMEOUT_S))
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def instance(self, zone: str, name: str) -> Instance:
        """`instances.get`."""
        return await self._get(Instance, f"zones/{zone}/instances/{name}", {"fields": _FIELDS})

    async def output(self, zone: str, name: str, start: int) -> SerialOutput:
        """`instances.getSerialPortOutput`. A negative `start` counts from the end."""
        query = {"port": self._settings.port, "start": start}
        return await self._get(SerialOutput, f"zones/{zone}/instances/{name}/serialPort", query)

    async def list_instances(self) -> Listing:
        """`instances.list` or `instances.aggregatedList`, to the last page."""
        query = {"maxResults": str(PAGE_SIZE), "filter": self._settings.label_filter}
        if zone := self._settings.zone:
            path, query["fields"] = f"zones/{zone}/instances", f"items({_FIELDS}),nextPageToken"
        else:
            path, query["returnPartialSuccess"] = "aggregated/instances", "true"
            query["fields"] = f"items/*/instances({_FIELDS}),{_TROUBLE},nextPageToken"
        instances, unreachable = list[Instance](), list[str]()
        for _ in range(MAX_PAGES):
            page = await self._get(_Page, path, query)
            scopes = page.items if isinstance(page.items, dict) else {"": _Scope(page.items)}
            unreachable += page.unreachables
            for name, scope in scopes.items():
                instances += scope.instances
                if scope.warning.get("code") == "UNREACHABLE":
                    unreachable.append(name)
            if not page.next_page_token:
                return Listing(instances, {name.rpartition("/")[2] for name in unreachable})
            query["pageToken"] = page.next_page_token
        raise Refused(f"More than {MAX_PAGES} pages of instances: narrow them down with labels")

    async def _get(self, reply: type[_Reply], path: str, query: Mapping[str, Any]) -> _Reply:
        status, body = await self._request(path, query)
        if status == HTTPStatus.UNAUTHORIZED:  # Revoked, or expired by Google's clock.
            status, body = await self._request(path, query)
        for failures in range(1, SERVER_ERROR_RETRIES + 1):
            if status < HTTPStatus.INTERNAL_SERVER_ERROR:
                break
            await self._clock.sleep(backoff_s(failures, FIRST_RETRY_S, LONGEST_RETRY_S))
            status, body = await self._request(path, query)
        if status != HTTPStatus.OK:
            error = _failure(status, body)
            if isinstance(error, RateLimited):
                self._limiter.note_refusal()
            raise error
        self._limiter.note_success()
        try:
            return convert(json.loads(body), reply, strict=False)  # Its offsets are strings.
        except (ValidationError, ValueError) as error:
            raise Refused("The API's reply is not what was expected") from error

    async def _request(self, path: str, query: Mapping[str, Any]) -> tuple[int, bytes]:
        settings = self._settings
        await self._limiter.acquire(settings.requests_per_minute)
        token = await self._tokens.get()
        try:
            async with self._session.get(
                f"{settings.endpoint}/compute/v1/projects/{settings.project}/{path}",
                params={name: value for name, value in query.items() if value != ""},
                headers={"Authorization": f"Bearer {token}"},
                proxy=self._proxy,
                allow_redirects=False,
            ) as response:
                if response.status == HTTPStatus.UNAUTHORIZED:
                    self._tokens.reject(token)
                return response.status, await _body(response)
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Refused(f"Cannot reach the API: {str(error) or 'timed out'}") from error


async def _body(response: aiohttp.ClientResponse) -> bytes:
    body = bytearray()
    async for chunk in response.content.iter_any():
        body += chunk
        if len(body) > MAX_REPLY_BYTES:
            raise Refused("The API's reply is too large")
    return bytes(body)


def _failure(status: int, body: bytes) -> SourceError:
    try:
        error = json.loads(body)["error"]
        message = str(error["message"])[:MAX_MESSAGE_CHARACTERS]
        reasons = {each["reason"] for each in error.get("errors", ())}
    except (ValueError, LookupError, TypeError):
        message, reasons = "no explanation", set()
    if status == HTTPStatus.TOO_MANY_REQUESTS or reasons & _RATE_LIMITS:
        return RateLimited("The project's API rate limit was reached: lower requests_per_minute")
    if status == HTTPStatus.NOT_FOUND or "resourceNotReady" in reasons or "not ready" in message:
        return Disconnected(message)
    if "insufficient authentication scopes" in message:
        return Refused(
            "This VM's access scopes do not cover the Compute Engine API: "
            "give it the scope compute-ro or cloud-platform, or set credentials"
        )
    return Refused(f"The API answered {status}: {message}")

"""Delivering an alert over HTTP, and reading a ticket's URL from the answer."""

import asyncio
import base64
import hmac
import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from importlib.metadata import version
from urllib.parse import quote

import aiohttp

from oopswatch.alerts.answers import Answer, judge, retry_after
from oopswatch.alerts.message import Request
from oopswatch.alerts.outcome import AttemptResult, Outcome
from oopswatch.alerts.settings.webhook import WebhookSettings, signing_key
from oopswatch.alerts.substitution import fill_url, values_for
from oopswatch.alerts.text import redacted
from oopswatch.runtime.network import network_failure, proxy_for
from oopswatch.store import Pending
from oopswatch.text.hosts import is_http_url
from oopswatch.text.placeholders import fill_fields

MAX_QUOTED_CHARS = 500
MAX_ANSWER_BYTES = 1 << 20
"""A tracker's answer repeats the whole ticket."""

ANSWER_WAIT_S = 1.0
"""For the body of an answer, which may be endless. A ticket's may take the whole time-out."""

MAX_LINK_CHARS = 500

_LOST_BY_A_GATEWAY = (HTTPStatus.BAD_GATEWAY, HTTPStatus.GATEWAY_TIMEOUT)


class Webhook:
    """The only user of a webhook's URL. It has its own connections, so it starves no other."""

    def __init__(self, settings: WebhookSettings) -> None:
        self._settings, self._format = settings, settings.chosen_format
        # A user's template may be slow, and the loop's own threads may all be stuck on a disk.
        self._template_thread = ThreadPoolExecutor(1, "template")
        self._has_connected = False
        trace = aiohttp.TraceConfig()
        trace.on_connection_create_end.append(self._on_connected)
        self._session = aiohttp.ClientSession(
            headers={
                "Content-Type": "application/json",
                "User-Agent": f"oopswatch/{version('oopswatch')}",
            },
            timeout=aiohttp.ClientTimeout(total=settings.timeout_s),
            cookie_jar=aiohttp.DummyCookieJar(),
            # On a connection that was kept, a lost answer and a stale socket look the same.
            connector=aiohttp.TCPConnector(force_close=settings.files_tickets),
            trace_configs=[trace],
        )

    async def aclose(self) -> None:
        """Drop the connections."""
        self._template_thread.shutdown(wait=False)
        await self._session.close()

    async def send(self, pending: Pending, now: float) -> Outcome:
        """Post the alert once. Only a test's outcome quotes the answer, as it is not stored."""
        settings, is_test = self._settings, pending.alert.event == "test"
        values = values_for(pending)
        url = fill_url(settings.url.get_secret_value(), values)
        body = await self._body(pending, now)
        self._has_connected = False
        try:
            async with await self._post(url, pending.id, body, now) as response:
                needs_text = (
                    is_test
                    or settings.ticket_url
                    or self._format.correct_answer
                    or response.status == HTTPStatus.FORBIDDEN
                )
                wait_s = settings.timeout_s if settings.ticket_url else ANSWER_WAIT_S
                text = await _read(response, wait_s) if needs_text else ""
                answer = Answer(response.status, retry_after(response.headers, text, now), text)
        except TimeoutError:
            return self._unanswered(f"no answer within {settings.timeout_s:g} s")
        except Exception as error:  # Whatever it is, its text may quote the URL and must stop here.
            return self._unanswered(_describe(error))
        correct = self._format.correct_answer
        outcome = judge(correct(answer) if correct else answer, now)
        if answer.status in _LOST_BY_A_GATEWAY and settings.ticket_url:
            outcome = self._unanswered(outcome.reason)
        if settings.ticket_url and outcome.verdict is AttemptResult.DELIVERED:
            link = _ticket_link(settings.ticket_url, text)
            found = f"filed {link}" if link else "but the answer has no `ticket_url`"
            outcome = outcome._replace(reason=f"{outcome.reason}, {found}", link=link)
        return outcome._replace(output=self._quoted(text)) if is_test else outcome

    async def _on_connected(self, *_: object) -> None:
        self._has_connected = True

    def _unanswered(self, reason: str) -> Outcome:
        """A tracker cannot tell a repeated request from a new one."""
        if self._settings.files_tickets and self._has_connected:
            return Outcome(AttemptResult.UNKNOWN, f"{reason}; resend it if no ticket was filed")
        return Outcome(AttemptResult.RETRY, reason)

    async def _body(self, pending: Pending, now: float) -> bytes:
        settings = self._settings
        routing_key = settings.routing_key.get_secret_value() if settings.routing_key else None
        request = Request(pending.id, pending.alert, now, routing_key)
        if settings.template is None:
            return self._format.body(request)
        render = partial(settings.template.render, request, is_json="json" in settings.content_type)
        return await asyncio.wrap_future(self._template_thread.submit(render))

    async def _post(
        self, url: str, alert_id: str, body: bytes, now: float
    ) -> aiohttp.ClientResponse:
        settings = self._settings
        secret = settings.secret.get_secret_value() if settings.secret else None
        headers = {name: value.get_secret_value() for name, value in settings.headers.items()}
        return await self._session.post(
            url,
            params={name: value for name, value in self._format.query if f"{name}=" not in url},
            data=body,
            headers=headers | webhook_headers(alert_id, now, body, secret),
            allow_redirects=False,  # The POST would become a GET, and pass as delivered.
            proxy=proxy_for(url),
        )

    def _quoted(self, answer: str) -> str:
        settings = self._settings
        secrets = (settings.url, settings.secret, settings.routing_key, *settings.headers.values())
        return " ".join(redacted(answer, secrets).split())[:MAX_QUOTED_CHARS]


def webhook_headers(alert_id: str, now: float, body: bytes, secret: str | None) -> dict[str, str]:
    """The Standard Webhooks headers: the id, the time and, given a secret, the signature."""
    timestamp = str(int(now))
    headers = {"webhook-id": alert_id, "webhook-timestamp": timestamp}
    if secret is not None:
        signed = f"{alert_id}.{timestamp}.".encode() + body
        digest = hmac.digest(signing_key(secret), signed, "sha256")
        headers["webhook-signature"] = f"v1,{base64.b64encode(digest).decode()}"
    return headers


async def _read(response: aiohttp.ClientResponse, wait_s: float) -> str:
    """As much of the body as arrives in time."""
    start = b""
    with suppress(TimeoutError, aiohttp.ClientError):
        async with asyncio.timeout(wait_s):
            while more := await response.content.read(MAX_ANSWER_BYTES - len(start)):
                start += more
    text = start.decode(errors="replace")
    # The last word may be half of a secret, which would not be recognised.
    return text if response.content.at_eof() else re.sub(r"\b\w++$", "", text)


def _ticket_link(ticket_url: str, answer: str) -> str | None:
    """The URL that the setting picks from a JSON answer, if that is an http(s) URL."""

    def field(path: str) -> str:
        value = json.loads(answer)
        for step in path.split("."):
            value = value[int(step) if isinstance(value, list) else step]
        if type(value) not in (str, int):
            raise LookupError(path)
        return str(value)

    try:
        filled = fill_fields(ticket_url, lambda path: quote(field(path), safe=""))
        link = filled if "{" in ticket_url else field(ticket_url)
    except (ValueError, LookupError, TypeError, RecursionError):
        return None
    return (
        link if is_http_url(link) and link.isprintable() and len(link) <= MAX_LINK_CHARS else None
    )


def _describe(error: Exception) -> str:
    if isinstance(error, aiohttp.ServerDisconnectedError):
        return "it closed the connection without an answer"
    return network_failure(error) or f"the request failed ({type(error).__name__})"

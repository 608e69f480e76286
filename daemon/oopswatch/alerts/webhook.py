"""One attempt at delivering an alert over HTTP."""

import asyncio
import json
import re
from contextlib import suppress
from http import HTTPStatus
from importlib.metadata import version
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp

from oopswatch.alerts.bodies import body_for
from oopswatch.alerts.formats import discord
from oopswatch.alerts.formats.template import TemplateError
from oopswatch.alerts.network import network_failure
from oopswatch.alerts.retry import Outcome, Verdict, judge
from oopswatch.alerts.settings import WebhookSettings
from oopswatch.alerts.signing import webhook_headers
from oopswatch.store import Alert

MAX_ANSWER_BYTES = 500
ANSWER_WAIT_S = 1.0
"""The status has settled the outcome by then, and a body may be endless."""

MIN_SECRET_CHARS = 4
"""Shorter parts of a URL are words like `api`, and tell nothing."""

_LOCAL_HOSTS = ("localhost", "127.0.0.1", "::1")


class Webhook:
    """The only holder of a webhook's URL. It has its own connections, so it starves no other."""

    def __init__(self, settings: WebhookSettings) -> None:
        self.name = settings.name
        self._settings = settings
        self._session = aiohttp.ClientSession(
            headers={
                "Content-Type": "application/json",
                "User-Agent": f"oopswatch/{version('oopswatch')}",
            },
            timeout=aiohttp.ClientTimeout(total=settings.timeout_s),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    async def aclose(self) -> None:
        """Drop the connections."""
        await self._session.close()

    async def send(self, alert_id: str, alert: Alert, now: float) -> Outcome:
        """Post the alert once."""
        outcome, _ = await self._attempt(alert_id, alert, now, wants_answer=False)
        return outcome

    async def try_out(self, alert_id: str, alert: Alert, now: float) -> tuple[Outcome, str]:
        """`send`, and the start of the answer, without whatever it repeats of our secrets."""
        outcome, answer = await self._attempt(alert_id, alert, now, wants_answer=True)
        return outcome, _redacted(answer, self._settings)

    async def _attempt(
        self, alert_id: str, alert: Alert, now: float, *, wants_answer: bool
    ) -> tuple[Outcome, str]:
        try:
            body = await self._body(alert_id, alert, now)
        except Exception as error:  # Kept as refused, one such alert stops no other.
            fault = f"it could not be formatted ({type(error).__name__})"
            reason = str(error) if isinstance(error, TemplateError) else fault
            return Outcome(Verdict.REFUSED, reason), ""
        try:
            async with await self._post(alert_id, body, now) as response:
                is_throttled = response.status == HTTPStatus.TOO_MANY_REQUESTS
                answer = await _start_of(response) if wants_answer or is_throttled else ""
                retry_after = response.headers.get("Retry-After") or _retry_after_in(answer)
                return judge(response.status, retry_after, now), answer
        except TimeoutError:
            return Outcome(Verdict.RETRY, f"no answer within {self._settings.timeout_s:g} s"), ""
        except Exception as error:  # Whatever it is, its text may quote the URL and must stop here.
            return Outcome(Verdict.RETRY, _describe(error)), ""

    async def _body(self, alert_id: str, alert: Alert, now: float) -> bytes:
        # A template may be slow. Our own JSON is made in less time than a thread takes to answer.
        if self._settings.chosen_format == "json":
            return body_for(self._settings, alert_id, alert, now)
        return await asyncio.to_thread(body_for, self._settings, alert_id, alert, now)

    async def _post(self, alert_id: str, body: bytes, now: float) -> aiohttp.ClientResponse:
        settings = self._settings
        url = settings.url.get_secret_value()
        secret = settings.secret.get_secret_value() if settings.secret else None
        headers = {name: value.get_secret_value() for name, value in settings.headers.items()}
        must_ask_to_wait = settings.chosen_format == "discord" and "wait=" not in url
        return await self._session.post(
            url,
            params=discord.QUERY if must_ask_to_wait else None,
            data=body,
            headers=headers | webhook_headers(alert_id, now, body, secret),
            allow_redirects=False,  # The POST would become a GET, and pass as delivered.
            proxy=_proxy_for(url),
        )


async def _start_of(response: aiohttp.ClientResponse) -> str:
    start = b""
    with suppress(TimeoutError, aiohttp.ClientError):
        async with asyncio.timeout(ANSWER_WAIT_S):
            while more := await response.content.read(MAX_ANSWER_BYTES - len(start)):
                start += more
    text = start.decode(errors="replace")
    # Half of a secret would not be recognised.
    return text if response.content.at_eof() else re.sub(r"\b\w++$", "", text)


def _retry_after_in(answer: str) -> str | None:
    """Discord's way of saying it."""
    try:
        return str(json.loads(answer)["retry_after"])
    except (ValueError, LookupError, TypeError):
        return None


def _redacted(answer: str, settings: WebhookSettings) -> str:
    """Word by word, since a server may repeat only a part, or escape the punctuation."""
    secrets = (settings.url, settings.secret, settings.routing_key, *settings.headers.values())
    text = " ".join(secret.get_secret_value() for secret in secrets if secret)
    words = set(re.findall(rf"[^\W_]{{{MIN_SECRET_CHARS},}}", f"{text} {unquote(text)}"))
    for word in sorted(words, key=len, reverse=True):
        answer = answer.replace(word, "***")
    return " ".join(answer.split())


def _proxy_for(url: str) -> str | None:
    """The environment's proxy. aiohttp's `trust_env` would also send passwords from ~/.netrc."""
    parts = urlsplit(url)
    if parts.hostname in _LOCAL_HOSTS or proxy_bypass(parts.hostname or ""):
        return None
    return getproxies().get(parts.scheme)


def _describe(error: Exception) -> str:
    if isinstance(error, aiohttp.ServerDisconnectedError):
        return "it closed the connection without an answer"
    return network_failure(error) or f"the request failed ({type(error).__name__})"

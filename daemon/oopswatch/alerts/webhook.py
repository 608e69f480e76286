"""One attempt at delivering an alert over HTTP."""

import json
import os
import ssl
from importlib.metadata import version
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp

from oopswatch.alerts.formats import default
from oopswatch.alerts.retry import Outcome, Verdict, judge
from oopswatch.alerts.settings import WebhookSettings
from oopswatch.alerts.signing import webhook_headers
from oopswatch.store import Alert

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
        """Post the alert once. The answer's body is never read, so it may be endless."""
        url, secret = self._settings.url.get_secret_value(), self._settings.secret
        body = json.dumps(default.payload(alert_id, alert)).encode()
        headers = webhook_headers(
            alert_id, now, body, secret.get_secret_value() if secret else None
        )
        try:
            # A redirect would turn the POST into a GET, and the alert would pass as delivered.
            async with self._session.post(
                url, data=body, headers=headers, allow_redirects=False, proxy=_proxy_for(url)
            ) as response:
                return judge(response.status, response.headers.get("Retry-After"), now)
        except TimeoutError:
            return Outcome(Verdict.RETRY, f"no answer within {self._settings.timeout_s:g} s")
        except Exception as error:  # Whatever it is, its text may quote the URL and must stop here.
            return Outcome(Verdict.RETRY, _describe(error))


def _proxy_for(url: str) -> str | None:
    """The environment's proxy. aiohttp's `trust_env` would also send passwords from ~/.netrc."""
    parts = urlsplit(url)
    if parts.hostname in _LOCAL_HOSTS or proxy_bypass(parts.hostname or ""):
        return None
    return getproxies().get(parts.scheme)


def _describe(error: Exception) -> str:
    match error:
        case aiohttp.ClientConnectorDNSError():
            return "its host name could not be resolved"
        case ssl.SSLCertVerificationError():
            return "its TLS certificate could not be verified"
        case ssl.SSLError():
            return "the TLS handshake failed"
        case aiohttp.ServerDisconnectedError():
            return "it closed the connection without an answer"
        case OSError(errno=int(number)):
            return os.strerror(number).lower()
        case _:
            return f"the request failed ({type(error).__name__})"

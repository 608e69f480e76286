"""Who may ask for what: the token, browsers' sessions, and the rules against other sites."""

import asyncio
import hmac
import secrets
import socket
from contextlib import suppress
from http import HTTPStatus
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler, Middleware

from oopswatch.runtime.clock import Clock
from oopswatch.web.errors import RequestError
from oopswatch.web.inputs import form_of
from oopswatch.web.rendering import redirect, render
from oopswatch.web.settings import WebSettings

OPEN_PATHS = frozenset({"/metrics", "/healthz"})
"""Scrapers and probes need no token. Any other route is closed unless it is listed here."""

SIGN_IN_PATHS = frozenset({"/login", "/static/style.css", "/static/icon.svg"})
"""What a browser needs in order to send the token. These reveal nothing about any console."""

SESSION_S = 30 * 24 * 3600
"""Long enough that the link in an alert seldom leads to the sign-in page."""


class Sessions:
    """Signs browsers in and out.

    A session's cookie is `EXPIRY.NONCE.SIGNATURE`, signed with the token. Signing in writes
    nothing, so it works on a full disk. Sessions that were signed out are listed in a file until
    they expire.
    """

    def __init__(self, token: str, folder: Path, store_id: str, clock: Clock) -> None:
        self._token, self._store_id, self._clock = token, store_id, clock
        # Browsers share cookies between the ports of a host, so each daemon names its own.
        self._cookie_name = f"oopswatch_session_{store_id[:8]}"
        self._path = folder / "signed-out"
        self._signed_out: set[str] = set()
        with suppress(FileNotFoundError):
            self._signed_out.update(self._path.read_text(errors="replace").split())

    def routes(self) -> list[web.RouteDef]:
        """The sign-in page and the two forms."""
        return [
            web.get("/login", _sign_in_page),
            web.post("/login", self._sign_in),
            web.post("/logout", self._sign_out),
        ]

    def has_token(self, request: web.Request) -> bool:
        """Whether the request carries the token itself, as a program's does."""
        scheme, _, offered = request.headers.get(hdrs.AUTHORIZATION, "").partition(" ")
        return scheme.lower() == "bearer" and _same(offered, self._token)

    def session_of(self, request: web.Request) -> str | None:
        """The `EXPIRY.NONCE` of the request's session, if it has a valid one."""
        cookie = request.cookies.get(self._cookie_name, "")
        session = cookie.rpartition(".")[0]
        is_ours = cookie.isascii() and _same(cookie, self._signed(session))
        is_valid = is_ours and self._is_unexpired(session) and session not in self._signed_out
        return session if is_valid else None

    async def _sign_in(self, request: web.Request) -> web.Response:
        form = await form_of(request)
        back = form.get("back", "")
        if not _same(form.get("token", "").strip(), self._token):
            return await render(request, "login.html", HTTPStatus.FORBIDDEN, back=back, wrong=True)
        response = redirect(request, back)
        response.set_cookie(
            self._cookie_name,
            self._signed(f"{self._clock.now() + SESSION_S:012.0f}.{secrets.token_hex(8)}"),
            max_age=SESSION_S,
            httponly=True,
            samesite="Lax",  # With Strict, every link in an alert would ask for the token again.
            secure=request.headers.get(hdrs.ORIGIN, "").startswith("https:"),
        )
        return response

    async def _sign_out(self, request: web.Request) -> web.Response:
        if session := self.session_of(request):
            self._signed_out = {session, *filter(self._is_unexpired, self._signed_out)}
            with suppress(OSError):  # On a full disk, it stays signed out until a restart.
                await asyncio.to_thread(self._save, "\n".join(self._signed_out))
        response = redirect(request, "login")
        response.del_cookie(self._cookie_name)
        return response

    def _save(self, text: str) -> None:
        draft = self._path.with_suffix(".new")
        draft.write_text(text)
        draft.replace(self._path)

    def _is_unexpired(self, session: str) -> bool:
        return session > f"{self._clock.now():012.0f}"

    def _signed(self, session: str) -> str:
        message = f"{self._store_id}.{session}".encode()
        return f"{session}.{hmac.new(self._token.encode(), message, 'sha256').hexdigest()}"


def guard(settings: WebSettings, sessions: Sessions | None) -> Middleware:
    """Refuses requests that lack the token, and those that another site made a browser send."""
    is_private = _is_loopback(settings.address[0])
    names = {"localhost", settings.address[0], socket.gethostname(), settings.public_host}
    own_names = frozenset(name.lower() for name in names if name)

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        # No other site can make a browser send the token itself.
        if request.path in OPEN_PATHS or (sessions and sessions.has_token(request)):
            return await handler(request)
        if not (sessions or is_private):
            raise RequestError(
                HTTPStatus.FORBIDDEN, "This listener is not on loopback: set a token."
            )
        if sessions and request.path not in SIGN_IN_PATHS and not sessions.session_of(request):
            raise RequestError(
                HTTPStatus.UNAUTHORIZED, "Send the token as `Authorization: Bearer TOKEN`."
            )
        _check_host(request, own_names)
        is_change = request.method not in (hdrs.METH_GET, hdrs.METH_HEAD)
        if is_change and _is_cross_site(request, settings.url):
            raise RequestError(HTTPStatus.FORBIDDEN, "Another site may not change anything here.")
        return await handler(request)

    return check


async def _sign_in_page(request: web.Request) -> web.Response:
    return await render(request, "login.html", back="", wrong=False)


def _same(offered: str, secret: str) -> bool:
    """Compare in constant time."""
    return offered.isascii() and hmac.compare_digest(offered, secret)


def _check_host(request: web.Request, own_names: frozenset[str]) -> None:
    """Refuse a foreign host name, by which another site could read this one (DNS rebinding)."""
    try:
        host = urlsplit(f"//{request.headers.get(hdrs.HOST, 'localhost')}").hostname or ""
    except ValueError:
        host = ""
    if host.removesuffix(".") not in own_names and not _is_address(host):
        raise RequestError(
            HTTPStatus.FORBIDDEN,
            "This is not a name that oopswatch goes by. To use it, put the address in `web.url`.",
        )


def _is_cross_site(request: web.Request, public_url: str | None) -> bool:
    """Whether a browser says that another site sent this. Other clients send neither header."""
    if site := request.headers.get("Sec-Fetch-Site"):  # Sent only over HTTPS and loopback.
        return site not in ("same-origin", "none")
    origin = request.headers.get(hdrs.ORIGIN)
    own_hosts = {request.host, urlsplit(public_url).netloc if public_url else request.host}
    return origin is not None and origin.partition("://")[2] not in own_hosts


def _is_loopback(host: str) -> bool:
    return ip_address(host).is_loopback if _is_address(host) else host.lower() == "localhost"


def _is_address(host: str) -> bool:
    try:
        ip_address(host)
    except ValueError:
        return False
    return True

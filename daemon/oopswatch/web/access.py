"""Who may ask for what."""

import socket
import time
from http import HTTPStatus
from ipaddress import ip_address
from urllib.parse import urlsplit

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler, Middleware

from oopswatch.web import session
from oopswatch.web.errors import RequestError
from oopswatch.web.settings import WebSettings

OPEN_PATHS = frozenset({"/metrics", "/healthz"})
"""Scrapers and probes need no token. Any other route is closed unless it is listed here."""

SIGN_IN_PATHS = frozenset({"/login", "/static/style.css", "/static/icon.svg"})
"""What a browser needs in order to offer the token. They tell nothing about any console."""

_READING = frozenset({hdrs.METH_GET, hdrs.METH_HEAD})


def is_loopback(host: str) -> bool:
    """Whether only this machine can reach a listener on `host`."""
    return ip_address(host).is_loopback if _is_address(host) else host.lower() == "localhost"


def guard(settings: WebSettings) -> Middleware:
    """The token rule, and the two that keep other sites from using a visitor's browser."""
    token = settings.token.get_secret_value() if settings.token else None
    is_private = is_loopback(settings.address[0])
    names = {"localhost", settings.address[0], socket.gethostname(), settings.public_host}
    own_names = frozenset(name.lower() for name in names if name)

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        # No other site can make a browser send the token itself.
        if request.path in OPEN_PATHS or (token and _presents(request, token)):
            return await handler(request)
        if token is None and not is_private:
            raise RequestError(
                HTTPStatus.FORBIDDEN, "This listener is not on loopback: set a token."
            )
        if token and request.path not in SIGN_IN_PATHS and not _is_signed_in(request, token):
            raise RequestError(
                HTTPStatus.UNAUTHORIZED, "Send the token as `Authorization: Bearer TOKEN`."
            )
        _check_host(request, own_names)
        if request.method not in _READING and _is_cross_site(request, settings.url):
            raise RequestError(HTTPStatus.FORBIDDEN, "Another site may not change anything here.")
        return await handler(request)

    return check


def _presents(request: web.Request, token: str) -> bool:
    scheme, _, offered = request.headers.get(hdrs.AUTHORIZATION, "").partition(" ")
    return scheme.lower() == "bearer" and session.same(offered, token)


def _is_signed_in(request: web.Request, token: str) -> bool:
    return session.is_valid(request.cookies.get(session.COOKIE, ""), token, time.time())


def _check_host(request: web.Request, own_names: frozenset[str]) -> None:
    """A site can point its own name at this listener, and then read it as its own. Not an IP."""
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
    """Browsers say where a POST comes from. A client that says nothing is not one."""
    if site := request.headers.get("Sec-Fetch-Site"):  # Sent only over HTTPS and loopback.
        return site not in ("same-origin", "none")
    origin = request.headers.get(hdrs.ORIGIN)
    own_hosts = {request.host, urlsplit(public_url).netloc if public_url else request.host}
    return origin is not None and origin.partition("://")[2] not in own_hosts


def _is_address(host: str) -> bool:
    try:
        ip_address(host)
    except ValueError:
        return False
    return True

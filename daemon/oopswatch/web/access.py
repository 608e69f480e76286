"""Who may ask for what: tokens, users' names, and the rules against other sites."""

import socket
from http import HTTPStatus
from ipaddress import ip_address
from urllib.parse import urlsplit

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler, Middleware

from oopswatch.text.hosts import is_address
from oopswatch.web.errors import RequestError
from oopswatch.web.rendering import VISITOR, Visitor
from oopswatch.web.sessions import Sessions
from oopswatch.web.settings import WebSettings

OPEN_PATHS = frozenset({"/metrics", "/healthz"})
"""Scrapers and probes need no token. Any other route is closed unless it is listed here."""

SIGN_IN_PATHS = frozenset({"/login", "/static/style.css", "/static/icon.svg"})
"""What a browser needs in order to send the token. These reveal nothing about any console."""

MAX_NAME_CHARS = 254
"""Of a user, who may be named by a mail address."""


def guard(settings: WebSettings, sessions: Sessions | None) -> Middleware:
    """Refuses requests that lack the token, and those that another site made a browser send."""
    is_private = _is_loopback(settings.address[0])
    names = {"localhost", settings.address[0], socket.gethostname(), settings.public_host}
    own_names = frozenset(name.lower() for name in names if name)

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path in OPEN_PATHS:
            return await handler(request)
        if not (sessions or is_private):
            raise RequestError(
                HTTPStatus.FORBIDDEN, "This listener is not on loopback: set a token."
            )
        sent = sessions.token_in(request) if sessions else None
        token = sent or (sessions.token_behind(request) if sessions else None)
        if sessions and not token and request.path not in SIGN_IN_PATHS:
            raise RequestError(
                HTTPStatus.UNAUTHORIZED, "Send the token as `Authorization: Bearer TOKEN`."
            )
        is_proxied = _is_from_proxy(request, settings)
        names = request.headers.getall(settings.user_header or "", [""]) if is_proxied else [""]
        may_change = token == settings.token
        request[VISITOR] = Visitor(names[-1].strip()[:MAX_NAME_CHARS] or None, may_change)
        is_change = request.method not in (hdrs.METH_GET, hdrs.METH_HEAD)
        if not sent:
            _check_host(request, own_names)
        # No other site can make a browser send the token itself, but a proxy may add it.
        if is_change and (is_proxied or not sent) and _is_cross_site(request, settings.url):
            raise RequestError(HTTPStatus.FORBIDDEN, "Another site may not change anything here.")
        if is_change and not may_change and request.path not in ("/login", "/logout"):
            raise RequestError(HTTPStatus.FORBIDDEN, "This token may look, but change nothing.")
        return await handler(request)

    return check


def _is_from_proxy(request: web.Request, settings: WebSettings) -> bool:
    if not (request.remote and is_address(request.remote)):
        return False
    address = ip_address(request.remote)
    address = getattr(address, "ipv4_mapped", None) or address
    return any(address in network for network in settings.proxies)


def _check_host(request: web.Request, own_names: frozenset[str]) -> None:
    """Refuse a foreign host name, by which another site could read this one (DNS rebinding)."""
    try:
        host = urlsplit(f"//{request.headers.get(hdrs.HOST, 'localhost')}").hostname or ""
    except ValueError:
        host = ""
    if host.removesuffix(".") not in own_names and not is_address(host):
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
    return ip_address(host).is_loopback if is_address(host) else host.lower() == "localhost"

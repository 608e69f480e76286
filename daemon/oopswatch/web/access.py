"""Who may ask for what."""

import hmac
from ipaddress import ip_address

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from oopswatch.web.settings import WebSettings

OPEN_PATHS = frozenset({"/metrics", "/healthz"})
"""Scrapers and probes need no token. Any other route is closed unless it is listed here."""


def is_loopback(host: str) -> bool:
    """Whether only this machine can reach a listener on `host`."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def token_rule(settings: WebSettings) -> Middleware:
    """Demand the token if one is set. With none, serve only a loopback listener's clients."""
    token = settings.token.get_secret_value() if settings.token else None
    is_private = is_loopback(settings.address[0])

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path not in OPEN_PATHS:
            if token is None and not is_private:
                raise web.HTTPForbidden(text="This listener is not on loopback: set a token.\n")
            if token is not None and not _presents(request, token):
                raise web.HTTPUnauthorized(
                    text="Send the token as `Authorization: Bearer TOKEN`.\n",
                    headers={"WWW-Authenticate": "Bearer"},
                )
        return await handler(request)

    return check


def _presents(request: web.Request, token: str) -> bool:
    scheme, _, offered = request.headers.get("Authorization", "").partition(" ")
    return scheme.lower() == "bearer" and offered.isascii() and hmac.compare_digest(offered, token)

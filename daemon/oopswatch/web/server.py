"""The HTTP listener: its routes put together, its headers, /metrics and /healthz."""

import asyncio
import os
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from http import HTTPStatus
from pathlib import Path

from aiohttp import hdrs, web
from prometheus_client import CollectorRegistry
from prometheus_client.exposition import choose_encoder

from oopswatch.web import api, forms, pages, rendering
from oopswatch.web.access import guard
from oopswatch.web.backend import BACKEND, Backend
from oopswatch.web.errors import explain
from oopswatch.web.limits import MAX_BODY_BYTES, MAX_LINE_BYTES, Limits
from oopswatch.web.sessions import Sessions
from oopswatch.web.settings import WebSettings
from oopswatch.web.uploads import UPLOADS, Uploads

STOP_GRACE_S = 0.5
"""For requests that are under way at shutdown."""

MAX_PROBLEMS = 100
"""Listed by /healthz, which would otherwise name every console of a fleet that is down."""

_CONTENT_SECURITY_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "form-action 'self'",
    "base-uri 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
"""A second defence, in case console text ever did reach a page as markup."""

_HEADERS = {
    "Content-Security-Policy": "; ".join(_CONTENT_SECURITY_POLICY),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # With `no-referrer`, our own forms would have no Origin.
    "X-Content-Type-Options": "nosniff",
    hdrs.SERVER: "oopswatch",
}


class ListenError(Exception):
    """The address cannot be listened on. The message is for people."""


def application(
    settings: WebSettings, registry: CollectorRegistry, backend: Backend
) -> web.Application:
    """Every route, behind the access rules."""
    limits, store = Limits(registry), backend.store
    sessions = (
        Sessions(settings, store.folder, store.uuid, backend.clock) if settings.token else None
    )
    app = web.Application(
        middlewares=[explain, guard(settings, sessions), limits.check_body],
        client_max_size=MAX_BODY_BYTES,
        handler_args={
            "max_line_size": MAX_LINE_BYTES,
            "max_field_size": MAX_LINE_BYTES,
            "auto_decompress": False,
            "logger": limits.logger(),
        },
    )
    app[BACKEND] = backend
    app[UPLOADS] = Uploads(backend)
    app[rendering.SITE] = rendering.Site(backend.clock, needs_token=sessions is not None)
    app.on_response_prepare.append(_add_headers)
    app.add_routes(
        [
            web.get("/metrics", partial(_metrics, registry)),
            web.get("/healthz", _health),
            web.static("/static", Path(__file__).with_name("static")),
            *(sessions.routes() if sessions else ()),
            *api.routes,
            *pages.routes,
            *forms.routes,
        ]
    )
    return app


@asynccontextmanager
async def serve(
    settings: WebSettings, registry: CollectorRegistry, backend: Backend
) -> AsyncIterator[str]:
    """Listen for as long as the context lasts. Yields the URL, with the port that was bound."""
    app = application(settings, registry, backend)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=STOP_GRACE_S)
    await runner.setup()
    try:
        yield await _listen(runner, settings)
    finally:
        await runner.cleanup()


async def _listen(runner: web.AppRunner, settings: WebSettings) -> str:
    try:
        await web.TCPSite(runner, *settings.address).start()
    except (socket.gaierror, UnicodeError) as error:
        raise ListenError(f"cannot listen on {settings.listen}: no such host") from error
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else "no such address here"
        raise ListenError(
            f"cannot listen on {settings.listen}: {reason}; choose another with --listen"
        ) from error
    host, port = runner.addresses[0][:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    """Only static files may be cached, and those are checked at each use."""
    response.headers.update(_HEADERS)
    is_static = request.path.startswith("/static/")
    response.headers[hdrs.CACHE_CONTROL] = "no-cache" if is_static else "no-store"


async def _metrics(registry: CollectorRegistry, request: web.Request) -> web.Response:
    encode, content_type = choose_encoder(request.headers.get(hdrs.ACCEPT, ""))
    body = await asyncio.to_thread(encode, registry)  # Some collectors read the database.
    return web.Response(body=body, headers={hdrs.CONTENT_TYPE: content_type})


async def _health(request: web.Request) -> web.Response:
    backend = request.app[BACKEND]
    problems, notices = backend.problems(), backend.store.notices()
    if len(problems) > MAX_PROBLEMS:
        problems[MAX_PROBLEMS:] = [f"and {len(problems) - MAX_PROBLEMS} more"]
    return web.json_response(
        {"status": "failing" if problems else "ok", "problems": problems, "notices": notices},
        status=HTTPStatus.SERVICE_UNAVAILABLE if problems else HTTPStatus.OK,
    )

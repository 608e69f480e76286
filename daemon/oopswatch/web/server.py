"""Putting the routes together, and listening."""

import os
import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, nullcontext
from pathlib import Path

from aiohttp import web
from prometheus_client import CollectorRegistry

from oopswatch.web import headers, login, monitoring
from oopswatch.web.access import guard
from oopswatch.web.api import Api
from oopswatch.web.errors import explain
from oopswatch.web.limits import MAX_BODY_BYTES, MAX_LINE_BYTES, Limits
from oopswatch.web.monitoring import Problems
from oopswatch.web.pages import Pages
from oopswatch.web.publisher import publishing
from oopswatch.web.settings import WebSettings
from oopswatch.web.triage import Triage

STOP_GRACE_S = 0.5
"""For requests that are under way at shutdown."""

_STATIC = Path(__file__).with_name("static")


class ListenError(Exception):
    """The address cannot be listened on. The message is for people."""


def application(
    settings: WebSettings,
    registry: CollectorRegistry,
    problems: Sequence[Problems],
    triage: Triage | None = None,
) -> web.Application:
    """Every route, behind the guard. Without `triage`, there are no pages and no API."""
    limits = Limits(registry)
    app = web.Application(
        middlewares=[explain, guard(settings), limits.check_body],
        client_max_size=MAX_BODY_BYTES,
        handler_args={
            "max_line_size": MAX_LINE_BYTES,
            "max_field_size": MAX_LINE_BYTES,
            "auto_decompress": False,
            "logger": limits.logger(),
        },
    )
    app.on_response_prepare.append(headers.protect)
    app.add_routes(monitoring.routes(registry, problems, triage.store.notices if triage else list))
    app.add_routes([web.static("/static", _STATIC), *login.routes(settings)])
    if triage:
        app.add_routes([*Api(triage).routes(), *Pages(triage).routes()])
    return app


@asynccontextmanager
async def serve(
    settings: WebSettings,
    registry: CollectorRegistry,
    problems: Sequence[Problems] = (),
    triage: Triage | None = None,
) -> AsyncIterator[str]:
    """Listen for as long as the context lasts. Yields the URL, with the port that was bound."""
    app = application(settings, registry, problems, triage)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=STOP_GRACE_S)
    await runner.setup()
    try:
        async with publishing(triage) if triage else nullcontext():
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

"""Putting the routes together, and listening."""

import os
import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client import CollectorRegistry

from oopswatch.web import monitoring
from oopswatch.web.access import token_rule
from oopswatch.web.monitoring import Problems
from oopswatch.web.settings import WebSettings

STOP_GRACE_S = 0.5
"""For requests that are under way at shutdown."""


class ListenError(Exception):
    """The address cannot be listened on. The message is for people."""


def application(
    settings: WebSettings, registry: CollectorRegistry, problems: Sequence[Problems]
) -> web.Application:
    """Every route, behind the token rule."""
    app = web.Application(middlewares=[token_rule(settings)])
    app.add_routes(monitoring.routes(registry, problems))
    return app


@asynccontextmanager
async def serve(
    settings: WebSettings, registry: CollectorRegistry, problems: Sequence[Problems] = ()
) -> AsyncIterator[str]:
    """Listen for as long as the context lasts. Yields the URL, with the port that was bound."""
    app = application(settings, registry, problems)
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

"""The routes that machines watch: /metrics and /healthz."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from http import HTTPStatus

from aiohttp import web
from prometheus_client import CollectorRegistry
from prometheus_client.exposition import choose_encoder

Problems = Callable[[], Iterable[str]]
"""One part's account of what is wrong with it now, a sentence for each thing."""

MAX_PROBLEMS = 100
"""Listed by /healthz. When a whole rack is down, the first hundred consoles tell the story."""


def routes(
    registry: CollectorRegistry, problems: Sequence[Problems], notices: Problems
) -> list[web.RouteDef]:
    """The two routes. A notice is worth knowing, but is no failure."""

    async def metrics(request: web.Request) -> web.Response:
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        body = await asyncio.to_thread(encode, registry)  # Some collectors read the database.
        return web.Response(body=body, headers={"Content-Type": content_type})

    async def health(request: web.Request) -> web.Response:
        found = [problem for part in problems for problem in part()]
        if len(found) > MAX_PROBLEMS:
            found[MAX_PROBLEMS:] = [f"and {len(found) - MAX_PROBLEMS} more"]
        return web.json_response(
            {"status": "failing" if found else "ok", "problems": found, "notices": [*notices()]},
            status=HTTPStatus.SERVICE_UNAVAILABLE if found else HTTPStatus.OK,
        )

    return [web.get("/metrics", metrics), web.get("/healthz", health)]

"""The pages and the API over a real store, with consoles that the test makes up."""

from contextlib import asynccontextmanager
from dataclasses import dataclass

from aiohttp.test_utils import TestClient, TestServer
from prometheus_client import CollectorRegistry

from oopswatch.consoles.status import ConsoleStatus
from oopswatch.store import Store
from oopswatch.web.backend import Backend
from oopswatch.web.server import application
from oopswatch.web.settings import WebSettings
from tests.support.stores import open_store


def status(name, **fields):
    defaults = {"source": f"tcp:{name}:1", "state": "up", "since": 0}
    return ConsoleStatus(name=name, **defaults | fields)


def backend_of(store, consoles=()):
    return Backend(store, lambda: consoles, store.health.problems, store.clock)


@dataclass
class Site:
    store: Store
    consoles: list
    client: TestClient

    async def text(self, path, expect=200, **query):
        response = await self.client.get(path, params=query or None)
        assert response.status == expect, await response.text()
        return await response.text()

    async def get(self, path, expect=200, **query):
        return await _json(await self.client.get(f"/api/v1/{path}", params=query or None), expect)

    async def post(self, path, body=None, expect=200):
        return await _json(await self.client.post(f"/api/v1/{path}", json=body), expect)

    async def pages(self, path, **query):
        """The items of each page of a list."""
        page = await self.get(path, **query)
        rest = await self.pages(path, **query | {"cursor": page["next"]}) if page["next"] else []
        return [page["items"], *rest]


async def _json(response, expect):
    assert response.status == expect, await response.text()
    return await response.json()


@asynccontextmanager
async def open_site(folder, **settings):
    """Whatever `listen` says, the server binds only loopback."""
    consoles = []
    async with open_store(folder) as store:
        app = application(WebSettings(**settings), CollectorRegistry(), backend_of(store, consoles))
        async with TestClient(TestServer(app)) as client:
            yield Site(store, consoles, client)

"""/metrics, /healthz and the token rule, over loopback."""

import asyncio
from contextlib import closing

import pytest
from aiohttp import ClientSession
from prometheus_client import CollectorRegistry
from pydantic import ValidationError

from oopswatch.runtime.health import Problem
from oopswatch.web.limits import MAX_BODY_BYTES
from oopswatch.web.server import ListenError, serve
from oopswatch.web.settings import WebSettings
from tests.support.site import backend_of, open_site
from tests.support.stores import crash, open_store, put

ANY_PORT = WebSettings(listen="127.0.0.1:0")
TOKEN = "sixteen-or-more-characters"


@pytest.fixture
async def backend(tmp_path):
    async with open_store(tmp_path) as store:
        yield backend_of(store)


async def get(url):
    async with ClientSession() as session, session.get(url) as response:
        await response.read()
        return response


async def test_metrics_tell_what_the_store_holds(tmp_path):
    registry = CollectorRegistry()
    async with (
        open_store(tmp_path, registry=registry) as store,
        serve(ANY_PORT, registry, backend_of(store)) as url,
    ):
        await put(store, crash())
        response = await get(f"{url}/metrics")
    lines = (await response.text()).splitlines()
    assert response.content_type == "text/plain"
    assert 'oopswatch_crashes_total{kind="gpf",severity="error"} 1.0' in lines
    assert 'oopswatch_bugs{state="open"} 1.0' in lines


async def test_health_fails_while_any_part_has_a_problem(backend):
    health = backend.store.health
    async with serve(ANY_PORT, CollectorRegistry(), backend) as url:
        healthy = await get(f"{url}/healthz")
        for number in range(150):
            Problem(health, f"vm{number}", failed="down", recovered="up").set("down")
        failing = await get(f"{url}/healthz")
    assert healthy.status == 200
    assert await healthy.json() == {"status": "ok", "problems": [], "notices": []}
    assert failing.status == 503
    assert (await failing.json())["problems"] == [*health.problems()[:100], "and 50 more"]


async def exchange(url, request):
    """The answer to these bytes."""
    host, port = url.removeprefix("http://").split(":")
    reader, writer = await asyncio.open_connection(host, port)
    with closing(writer):
        writer.write(request.encode())
        return (await reader.readuntil(b"\r\n\r\n")).decode()


POST = f"POST /login HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}"
LONG = "x" * (MAX_BODY_BYTES + 1)


@pytest.mark.parametrize(
    ("rest", "status", "reason"),
    [
        ("\r\nContent-Length: 1000000000\r\n\r\n", 413, "too_large"),
        (f"\r\nTransfer-Encoding: chunked\r\n\r\n{len(LONG):x}\r\n{LONG}\r\n", 413, "too_large"),
        (f"{LONG}\r\n\r\n", 400, "too_large"),
        ("\0\r\n\r\n", 400, "malformed"),
    ],
    ids=["declared", "chunked", "header", "garbled"],
)
async def test_a_request_past_a_limit_is_refused_and_counted(backend, caplog, rest, status, reason):
    registry = CollectorRegistry()
    async with serve(WebSettings(listen="127.0.0.1:0", token=TOKEN), registry, backend) as url:
        assert (await exchange(url, POST + rest)).split()[1] == str(status)
    assert registry.get_sample_value("oopswatch_refused_requests_total", {"reason": reason}) == 1
    assert TOKEN not in caplog.text


async def test_a_port_in_use_is_explained(backend):
    async with serve(ANY_PORT, CollectorRegistry(), backend) as url:
        taken = WebSettings(listen=url.removeprefix("http://"))
        with pytest.raises(ListenError, match=f"{taken.listen}: Address already in use"):
            async with serve(taken, CollectorRegistry(), backend):
                pass


@pytest.mark.parametrize(
    ("listen", "token", "authorization", "status"),
    [
        ("127.0.0.1:9797", None, "", 200),
        ("[::1]:9797", None, "", 200),
        ("localhost:9797", None, "", 200),
        ("0.0.0.0:9797", None, "", 403),
        ("[::]:9797", None, "Bearer None", 403),
        ("lab.example.org:9797", None, "", 403),
        ("0.0.0.0:9797", TOKEN, "", 401),
        ("0.0.0.0:9797", TOKEN, "Bearer wröng", 401),
        ("0.0.0.0:9797", TOKEN, f"Bearer {TOKEN}x", 401),
        ("0.0.0.0:9797", TOKEN, f"Bearer {TOKEN}", 200),
        ("127.0.0.1:9797", TOKEN, "", 401),
    ],
)
async def test_the_token_rule(tmp_path, listen, token, authorization, status):
    """The application is told `listen`, but the test server binds only loopback."""
    headers, paths = {"Authorization": authorization}, ("/", "/metrics", "/healthz")
    async with open_site(tmp_path, listen=listen, token=token) as site:
        statuses = [(await site.client.get(path, headers=headers)).status for path in paths]
    assert statuses == [status, 200, 200]


@pytest.mark.parametrize(
    "fields",
    [
        *({"listen": bad} for bad in ("9797", ":9797", "::1:9797", "host:70000", "http://host:1")),
        {"token": "short"},
        *(
            {"url": bad}
            for bad in ("oops.example.org", "https://a:b@host", "https://host/?token=x")
        ),
        {"metric_labels": ["kind"]},
        {"metric_labels": ["my-rack"]},
    ],
)
def test_bad_settings_say_what_was_expected(fields):
    with pytest.raises(ValidationError, match="expected"):
        WebSettings(**fields)

"""From a commit to a real loopback server."""

import asyncio
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import NamedTuple

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from prometheus_client import generate_latest
from structlog.testing import capture_logs

from oopswatch.alerts.policy import Policy
from oopswatch.alerts.settings import AlertSettings, WebhookSettings
from oopswatch.alerts.targets.webhook import webhook_headers
from oopswatch.consoles.status import ConsoleStatus
from oopswatch.store import StoreOutage
from oopswatch.store.alerting import deliveries, outbox
from tests.support.alerts import alerting
from tests.support.clock import FastForwardClock
from tests.support.stores import crash, open_store, put
from tests.support.waiting import eventually

SECRET = "whsec_aHVzaGh1c2hodXNoaHVzaA=="


class Request(NamedTuple):
    url: str
    headers: dict
    body: bytes

    @property
    def title(self):
        return json.loads(self.body)["bug"]["title"]

    @property
    def time(self):
        return int(self.headers["webhook-timestamp"])


class Receiver:
    """Gives the scripted answers in turn, then 200. An answer is a status or a handler."""

    def __init__(self):
        self.answers, self.requests = [], []

    async def handle(self, request):
        self.requests.append(Request(request.raw_path, request.headers, await request.read()))
        answer = self.answers.pop(0) if self.answers else 200
        return web.Response(status=answer) if isinstance(answer, int) else await answer(request)

    def webhook(self, **settings):
        return WebhookSettings(**{"url": self.url} | settings)


@asynccontextmanager
async def receiving():
    receiver = Receiver()
    async with RawTestServer(receiver.handle, handler_cancellation=True) as server:
        receiver.url = str(server.make_url("/hush-path?key=hush-key"))
        yield receiver


@pytest.fixture
async def receiver():
    async with receiving() as receiver:
        yield receiver


async def hang(request):
    await asyncio.Event().wait()


async def slow_down(request):
    return web.Response(status=429, headers={"Retry-After": "120"})


async def test_a_new_bug_is_sent_at_once_and_signed_and_a_repeat_is_not(tmp_path, receiver):
    async with alerting(tmp_path, receiver.webhook(secret=SECRET)) as daemon:
        first = await daemon.see("a")
        await daemon.see("a")
        await daemon.see("b")
        await daemon.reach("delivered", 2)
        assert daemon.metric("deliveries_total", outcome="delivered") == 2
    assert [request.title for request in receiver.requests] == ["a", "b"]
    _, headers, body = request = receiver.requests[0]
    assert json.loads(body) == {
        "schema": 1,
        "id": headers["webhook-id"],
        "event": "bug.new",
        "bug": first.bug.to_dict(),
        "crash": first.crash.to_dict(),
        "machine": "vm1",
    }
    expected = webhook_headers(headers["webhook-id"], request.time, body, SECRET)
    assert headers["webhook-signature"] == expected["webhook-signature"]
    assert headers["Content-Type"] == "application/json"


async def test_retries_back_off_and_send_the_same_message(tmp_path, receiver):
    receiver.answers = [500, 408, 429, 503, 502]
    async with alerting(tmp_path, receiver.webhook()) as daemon:
        await daemon.see()
        await daemon.reach("delivered", skipping_s=1)
        assert daemon.health.problems() == []
    times = [request.time for request in receiver.requests]
    assert len(times) == 6
    assert all(times[n + 1] - times[n] >= 2**n // 2 for n in range(5))
    assert len({request.body for request in receiver.requests}) == 1


async def test_retry_after_holds_old_and_new_alerts_across_a_restart(tmp_path, receiver):
    receiver.answers = [slow_down]
    async with open_store(tmp_path, Policy([receiver.webhook()], AlertSettings())) as store:
        await put(store, crash("a"), -1)
        await put(store, crash("b"), -2)
    async with alerting(tmp_path, receiver.webhook()) as daemon:
        await daemon.reach("pending", attempts=1)
        assert daemon.metric("outbox_pending") == 2
        assert daemon.metric("outbox_oldest_timestamp_seconds") > 0
    async with alerting(tmp_path, receiver.webhook()) as daemon:
        await daemon.see("c")
        await daemon.reach("delivered", 3, skipping_s=5)
    first, *later = receiver.requests
    assert sorted(request.title for request in later) == ["a", "b", "c"]
    assert min(request.time for request in later) >= first.time + 120


async def test_a_held_target_says_why_and_can_be_retried_now(tmp_path, receiver):
    receiver.answers = [slow_down]
    async with alerting(tmp_path, receiver.webhook()) as daemon:
        await daemon.see("a")
        await daemon.reach("pending", attempts=1)
        await daemon.see("b")
        tried, behind = await daemon.deliveries()
        (status,) = await deliveries.targets(daemon.store)
        assert await outbox.retry_now(daemon.store, "webhook") == 2
        daemon.store.outbox_event("webhook").set()
        await daemon.reach("delivered", 2)
        assert (await deliveries.targets(daemon.store))[0].problem is None
    assert (tried.waiting, "asked to wait" in behind.waiting) == ("to be tried again", True)
    assert tried.next_attempt == behind.next_attempt == status.next_attempt is not None
    assert (status.pending, status.problem) == (2, "HTTP 429 Too Many Requests")


async def test_a_clock_set_back_strands_no_alert(tmp_path, receiver):
    receiver.answers, clock = [slow_down], FastForwardClock()
    async with alerting(tmp_path, receiver.webhook()) as daemon:
        await daemon.see()
        await daemon.reach("pending", attempts=1)
    clock.wall_error_s = -86_400
    async with alerting(tmp_path, receiver.webhook(), clock=clock) as daemon:
        await daemon.reach("delivered")
    assert len(receiver.requests) == 2


@pytest.mark.parametrize("status", [302, 404])
async def test_a_refused_alert_is_kept_and_blocks_nothing(tmp_path, receiver, status):
    async def refuse(request):
        return web.Response(status=status, headers={"Location": receiver.url})

    receiver.answers = [refuse]
    async with alerting(tmp_path, receiver.webhook()) as daemon:
        await daemon.see("a")
        await daemon.see("b")
        await daemon.reach("delivered")
        assert daemon.metric("outbox_refused") == 1
    assert [request.title for request in receiver.requests] == ["a", "b"]


async def test_a_refused_alert_can_be_sent_again(tmp_path, receiver):
    receiver.answers = [403]
    async with alerting(tmp_path, receiver.webhook()) as daemon:
        await daemon.see()
        (delivery,) = await daemon.reach("refused")
        assert await outbox.resend_all(daemon.store, "another") == 0
        assert await outbox.resend(daemon.store, delivery.id, 0)
        await daemon.reach("delivered", skipping_s=1)
        assert not await outbox.resend(daemon.store, delivery.id, 0)
    refused, again = receiver.requests
    assert again.body == refused.body


async def test_alerts_in_a_refused_digest_lead_to_it(tmp_path, receiver):
    receiver.answers = [200, 400]
    async with alerting(tmp_path, receiver.webhook(storm_alerts=1)) as daemon:
        for title in "abc":
            await daemon.see(title)
        (digest,) = await daemon.reach("refused", skipping_s=10)
        folded = await daemon.deliveries(digest=digest.id)
    assert [(each.title, each.digest_state) for each in folded] == [
        ("b", "refused"),
        ("c", "refused"),
    ]


async def test_a_wait_that_only_the_body_asks_for_is_kept(tmp_path, receiver):
    async def throttle(request):
        return web.json_response({"retry_after": 90.5}, status=429)

    receiver.answers = [throttle]
    async with alerting(tmp_path, receiver.webhook(format="discord")) as daemon:
        await daemon.see()
        await daemon.reach("delivered", skipping_s=5)
    assert receiver.requests[1].time - receiver.requests[0].time >= 90


async def test_a_teams_connectors_error_under_a_200_is_no_delivery(tmp_path, receiver):
    def error(status):
        async def answer(request):
            return web.Response(text=f"Microsoft Teams endpoint returned HTTP error {status} with")

        return answer

    receiver.answers = [error(429), error(413)]
    async with alerting(tmp_path, receiver.webhook(format="teams")) as daemon:
        await daemon.see()
        (delivery,) = await daemon.reach("refused", skipping_s=1)
    assert (delivery.attempts, delivery.outcome[:8]) == (2, "HTTP 413")


async def test_a_source_is_resolved_only_after_its_outage_was_delivered(tmp_path, receiver):
    receiver.answers = [503] * 7
    pager = receiver.webhook(routing_key="key")
    async with alerting(tmp_path, pager, source_down_after_s=0) as daemon:
        daemon.consoles[:] = [ConsoleStatus(name="board", source="b", state="down", since=0)]
        await daemon.reach("pending", skipping_s=1)
        daemon.consoles[:] = [ConsoleStatus(name="board", source="b", state="up", since=0)]
        down, up = await daemon.reach("delivered", 2, skipping_s=2)
    actions = [json.loads(request.body)["event_action"] for request in receiver.requests]
    assert actions == ["trigger"] * 8 + ["resolve"]
    assert down.console == up.console == "board"


@pytest.mark.parametrize("format", ["slack", "template"])
async def test_threads_that_hang_on_files_delay_no_alert(tmp_path, receiver, format):
    (tmp_path / "t.j2").write_text("{}")
    keys = {"template": str(tmp_path / "t.j2")} if format == "template" else {"format": format}
    loop, released = asyncio.get_running_loop(), threading.Event()
    async with alerting(tmp_path, receiver.webhook(**keys)) as daemon:
        loop.set_default_executor(ThreadPoolExecutor(1))
        loop.run_in_executor(None, released.wait)
        try:
            await daemon.see()
            await eventually(lambda: receiver.requests)
        finally:
            released.set()


async def test_a_hanging_webhook_delays_no_other_nor_shutdown(tmp_path, receiver):
    async with receiving() as dead:
        dead.answers = [hang]
        webhooks = dead.webhook(name="dead", timeout_s=300), receiver.webhook()
        async with alerting(tmp_path, *webhooks) as daemon:
            await daemon.see("a")
            await eventually(lambda: dead.requests)
            await daemon.see("b")
            await daemon.reach("delivered", 2)
            assert daemon.metric("outbox_pending", target="dead") == 2


async def test_a_time_out_is_retried_and_shows_in_health(tmp_path, receiver):
    receiver.answers = [hang] * 9
    async with alerting(tmp_path, receiver.webhook(timeout_s=0.05)) as daemon:
        await daemon.see()
        await daemon.reach("pending", attempts=1)
        assert daemon.health.problems() == ["webhook webhook: no answer within 0.05 s"]
        daemon.dispatcher.apply(Policy([], AlertSettings()))
        await eventually(lambda: not daemon.health.problems())


async def test_an_endless_answer_is_not_read(tmp_path, receiver):
    async def babble(request):
        response = web.StreamResponse()
        await response.prepare(request)
        await response.write(b"ok")
        await hang(request)

    receiver.answers = [babble]
    async with alerting(tmp_path, receiver.webhook(timeout_s=300)) as daemon:
        await daemon.see()
        await daemon.reach("delivered")
    assert len(receiver.requests) == 1


async def test_an_attempt_under_way_at_shutdown_is_recorded(tmp_path, receiver):
    stopping = asyncio.Event()

    async def answer_late(request):
        await stopping.wait()
        return web.Response()

    receiver.answers = [answer_late]
    async with alerting(tmp_path, receiver.webhook()) as daemon:
        await daemon.see()
        await eventually(lambda: receiver.requests)
        stopping.set()
    async with open_store(tmp_path) as store:
        assert await outbox.next_for(store, "webhook") is None


@pytest.mark.parametrize("step", ["first_for", "note_attempt"])
async def test_an_outage_of_the_store_neither_loses_nor_repeats_an_alert(
    tmp_path, receiver, monkeypatch, step
):
    failures, real = [StoreOutage("disk full")] * 3, getattr(outbox, step)

    def fail_at_first(*arguments):
        if failures:
            raise failures.pop()
        return real(*arguments)

    monkeypatch.setattr(outbox, step, fail_at_first)
    async with alerting(tmp_path, receiver.webhook()) as daemon:
        await daemon.see()
        await daemon.reach("delivered", skipping_s=1)
    assert (len(receiver.requests), failures) == (1, [])


@pytest.mark.parametrize(
    ("fault", "reason"), [("closed", "connection refused"), ("no TLS", "the TLS handshake failed")]
)
async def test_failures_are_logged_once_and_reveal_no_secret(tmp_path, receiver, fault, reason):
    with socket.socket() as unheard, capture_logs() as logs:
        unheard.bind(("127.0.0.1", 0))
        url = {
            "closed": f"http://me:hush-word@127.0.0.1:{unheard.getsockname()[1]}/hush-path",
            "no TLS": receiver.url.replace("http:", "https:"),
        }[fault]
        async with alerting(tmp_path, receiver.webhook(url=url, secret=SECRET)) as daemon:
            await daemon.see()
            pending = await daemon.reach("pending", attempts=3, skipping_s=0.1)
            shown = [logs, pending, daemon.health.problems(), generate_latest(daemon.registry)]
    assert [entry["reason"] for entry in logs] == [reason]
    everything = repr([shown, [path.read_bytes() for path in tmp_path.glob("*.db*")]])
    assert not [word for word in ("hush", "127.0.0.1", SECRET[6:]) if word in everything]


async def test_the_environments_proxy_is_used(tmp_path, receiver, monkeypatch):
    monkeypatch.setenv("http_proxy", receiver.url.partition("/hush")[0])
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setattr("oopswatch.runtime.network.LOOPBACK_HOSTS", ())
    async with receiving() as behind, alerting(tmp_path, behind.webhook()) as daemon:
        await daemon.see()
        await daemon.reach("delivered")
    assert (len(receiver.requests), behind.requests) == (1, [])


async def test_alerts_for_a_removed_webhook_are_kept_and_mentioned(tmp_path):
    async with open_store(tmp_path) as store:
        await put(store, crash())
    with capture_logs() as logs:
        async with alerting(tmp_path) as daemon:
            await eventually(lambda: logs)
            assert daemon.metric("outbox_pending", target="hook") == 1
            (delivery,) = await daemon.deliveries()
    assert (logs[0]["webhook"], logs[0]["alerts"]) == ("hook", 1)
    assert delivery.waiting == "no target has this name any more"


async def test_labels_fill_the_url_escaped_or_the_alert_is_refused(tmp_path, receiver):
    url = receiver.url.replace("hush-path", "vm/{vm}/{{reset}}")
    async with alerting(tmp_path, receiver.webhook(url=url)) as daemon:
        await daemon.see("a", labels={"vm": "a/b c?d#é"})
        await daemon.see("b", labels={"vm": ".."})
        await daemon.see("c")
        dots, missing = await daemon.reach("refused", 2)
    (request,) = receiver.requests
    assert request.url == "/vm/a%2Fb%20c%3Fd%23%C3%A9/%7Breset%7D?key=hush-key"
    assert dots.outcome.startswith("cannot fill {vm} with `..`")
    assert missing.outcome == "cannot fill {vm}: the console has no such label"

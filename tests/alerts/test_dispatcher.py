"""From a commit to a real loopback server."""

import asyncio
import json
import socket
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from prometheus_client import CollectorRegistry, generate_latest
from structlog.testing import capture_logs

from oopswatch.alerts import delivery
from oopswatch.alerts.dispatcher import Dispatcher
from oopswatch.alerts.policy import Policy
from oopswatch.alerts.settings import AlertSettings, WebhookSettings
from oopswatch.alerts.signing import webhook_headers
from oopswatch.store import Store, StoreError
from oopswatch.store.alerting import outbox
from tests.support.stores import crash, open_store, put
from tests.support.waiting import DEADLINE_S, eventually

SECRET = "whsec_aHVzaGh1c2hodXNoaHVzaA=="


class LeapingClock:
    """Skips every wait, a little at a time so that the rest of the loop gets its turn."""

    def __init__(self):
        self.time = 1_800_000_000.0

    def now(self):
        return self.time

    async def sleep(self, seconds, until=None):
        self.time += seconds
        await asyncio.sleep(0.001)


class StoppedClock(LeapingClock):
    """Only an event ends a wait."""

    async def sleep(self, seconds, until=None):
        await (until or asyncio.Event()).wait()


class Request(NamedTuple):
    time: float
    headers: dict
    body: bytes

    @property
    def title(self):
        return json.loads(self.body)["bug"]["title"]


class Receiver:
    """Gives the scripted answers in turn, then 200. An answer is a status or a handler."""

    def __init__(self):
        self.answers, self.requests, self.clock = [], [], LeapingClock()

    async def handle(self, request):
        self.requests.append(Request(self.clock.now(), request.headers, await request.read()))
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


class Running(NamedTuple):
    store: Store
    dispatcher: Dispatcher
    registry: CollectorRegistry

    def metric(self, name, **labels):
        return self.registry.get_sample_value(f"oopswatch_{name}", {"target": "webhook"} | labels)

    async def attempts_end(self, outcome, count=1):
        await eventually(lambda: (self.metric("deliveries_total", outcome=outcome) or 0) >= count)


@asynccontextmanager
async def running(folder, clock, *webhooks):
    registry = CollectorRegistry()
    async with open_store(folder, Policy(webhooks, AlertSettings()), registry) as store:
        dispatcher = Dispatcher(store, registry, clock)
        task = asyncio.create_task(dispatcher.run(webhooks))
        try:
            yield Running(store, dispatcher, registry)
        finally:
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task


async def hang(request):
    await asyncio.Event().wait()


async def slow_down(request):
    return web.Response(status=429, headers={"Retry-After": "120"})


async def test_a_new_bug_is_sent_at_once_and_signed_and_a_repeat_is_not(tmp_path, receiver):
    receiver.clock = StoppedClock()
    async with running(tmp_path, receiver.clock, receiver.webhook(secret=SECRET)) as daemon:
        first = await put(daemon.store, crash("a"))
        await daemon.attempts_end("delivered")
        await put(daemon.store, crash("a"), 1)
        await put(daemon.store, crash("b"), 2)
        await daemon.attempts_end("delivered", 2)
    assert [request.title for request in receiver.requests] == ["a", "b"]
    time, headers, body = receiver.requests[0]
    assert json.loads(body) == {
        "schema": 1,
        "id": headers["webhook-id"],
        "event": "bug.new",
        "bug": first.bug.to_dict(),
        "crash": first.crash.to_dict(),
    }
    expected = webhook_headers(headers["webhook-id"], time, body, SECRET)
    assert headers["webhook-signature"] == expected["webhook-signature"]
    assert headers["Content-Type"] == "application/json"


async def test_retries_back_off_and_send_the_same_message(tmp_path, receiver):
    receiver.answers = [500, 408, 429, 503, 502]
    async with running(tmp_path, receiver.clock, receiver.webhook()) as daemon:
        await put(daemon.store, crash())
        await daemon.attempts_end("delivered")
        assert daemon.dispatcher.problems() == []
    times = [request.time for request in receiver.requests]
    assert len(times) == 6
    assert all(times[n + 1] - times[n] >= 2**n / 2 for n in range(5))
    assert len({request.body for request in receiver.requests}) == 1


async def test_retry_after_holds_every_alert_across_a_restart(tmp_path, receiver):
    receiver.answers = [slow_down]
    async with open_store(tmp_path, Policy([receiver.webhook()], AlertSettings())) as store:
        await put(store, crash("a"))
        await put(store, crash("b"), 1)
    async with running(tmp_path, StoppedClock(), receiver.webhook()) as daemon:
        await daemon.attempts_end("retry")
        assert daemon.metric("outbox_pending") == 2
        assert daemon.metric("outbox_oldest_timestamp_seconds") > 0
    async with running(tmp_path, receiver.clock, receiver.webhook()) as daemon:
        await daemon.attempts_end("delivered", 2)
    refused, again, other = receiver.requests
    assert again.body == refused.body
    assert min(again.time, other.time) >= refused.time + 120


async def test_a_clock_set_back_strands_no_alert(tmp_path, receiver):
    receiver.answers, clock = [503], StoppedClock()
    async with running(tmp_path, clock, receiver.webhook()) as daemon:
        await put(daemon.store, crash())
        await daemon.attempts_end("retry")
    clock.time -= 86_400
    async with running(tmp_path, clock, receiver.webhook()) as daemon:
        await daemon.attempts_end("delivered")
    assert len(receiver.requests) == 2


@pytest.mark.parametrize("status", [302, 404])
async def test_a_refused_alert_is_kept_and_blocks_nothing(tmp_path, receiver, status):
    async def refuse(request):
        return web.Response(status=status, headers={"Location": receiver.url})

    receiver.answers = [refuse]
    async with running(tmp_path, receiver.clock, receiver.webhook()) as daemon:
        await put(daemon.store, crash("a"))
        await put(daemon.store, crash("b"), 1)
        await daemon.attempts_end("delivered")
        assert daemon.metric("outbox_refused") == 1
    assert [request.title for request in receiver.requests] == ["a", "b"]


async def test_a_refused_alert_can_be_sent_again(tmp_path, receiver):
    receiver.answers = [403]
    async with running(tmp_path, receiver.clock, receiver.webhook()) as daemon:
        await put(daemon.store, crash())
        await eventually(lambda: daemon.metric("outbox_refused") == 1)
        alert_id = receiver.requests[0].headers["webhook-id"]
        assert await daemon.store.write(outbox.resend_all, "another") == 0
        assert await daemon.store.write(outbox.resend, alert_id)
        await daemon.attempts_end("delivered")
        assert not await daemon.store.write(outbox.resend, alert_id)
    refused, again = receiver.requests
    assert again.body == refused.body


async def test_a_wait_that_only_the_body_asks_for_is_kept(tmp_path, receiver):
    async def throttle(request):
        return web.json_response({"retry_after": 90.5}, status=429)

    receiver.answers = [throttle]
    async with running(tmp_path, receiver.clock, receiver.webhook(format="discord")) as daemon:
        await put(daemon.store, crash())
        await daemon.attempts_end("delivered")
    assert receiver.requests[1].time - receiver.requests[0].time >= 90.5


async def test_a_hanging_webhook_delays_no_other_nor_shutdown(tmp_path, receiver, monkeypatch):
    monkeypatch.setattr(delivery, "STOP_GRACE_S", 0)
    async with receiving() as dead:
        dead.answers = [hang]
        webhooks = dead.webhook(name="dead", timeout_s=300), receiver.webhook()
        async with running(tmp_path, StoppedClock(), *webhooks) as daemon:
            await put(daemon.store, crash("a"))
            await eventually(lambda: dead.requests)
            await put(daemon.store, crash("b"), 1)
            await daemon.attempts_end("delivered", 2)
            assert daemon.metric("outbox_pending", target="dead") == 2


async def test_a_time_out_is_retried_and_shows_in_health(tmp_path, receiver):
    receiver.answers = [hang]
    async with running(tmp_path, StoppedClock(), receiver.webhook(timeout_s=0.05)) as daemon:
        await put(daemon.store, crash())
        await daemon.attempts_end("retry")
        assert daemon.dispatcher.problems() == ["webhook webhook: no answer within 0.05 s"]


async def test_an_endless_answer_is_not_read(tmp_path, receiver):
    async def babble(request):
        response = web.StreamResponse()
        await response.prepare(request)
        await response.write(b"ok")
        await hang(request)

    receiver.answers = [babble]
    async with running(tmp_path, StoppedClock(), receiver.webhook(timeout_s=300)) as daemon:
        await put(daemon.store, crash())
        await daemon.attempts_end("delivered")
    assert len(receiver.requests) == 1


async def test_an_attempt_under_way_at_shutdown_is_recorded(tmp_path, receiver, monkeypatch):
    monkeypatch.setattr(delivery, "STOP_GRACE_S", DEADLINE_S)
    stopping = asyncio.Event()

    async def answer_late(request):
        await stopping.wait()
        return web.Response()

    receiver.answers = [answer_late]
    async with running(tmp_path, StoppedClock(), receiver.webhook()) as daemon:
        await put(daemon.store, crash())
        await eventually(lambda: receiver.requests)
        stopping.set()
    async with open_store(tmp_path) as store:
        assert await store.read(outbox.next_for, "webhook") is None


async def test_a_delivery_that_cannot_be_recorded_is_not_repeated(tmp_path, receiver, monkeypatch):
    failures, note_attempt = [StoreError("disk full")] * 3, outbox.note_attempt

    def fail_at_first(*arguments):
        if failures:
            raise failures.pop()
        note_attempt(*arguments)

    monkeypatch.setattr(outbox, "note_attempt", fail_at_first)
    async with running(tmp_path, receiver.clock, receiver.webhook()) as daemon:
        await put(daemon.store, crash())
        await eventually(lambda: daemon.metric("outbox_pending") == 0)
    assert (len(receiver.requests), failures) == (1, [])


async def test_an_unreadable_outbox_is_a_problem_only_while_it_lasts(
    tmp_path, receiver, monkeypatch
):
    def unreadable(*_):
        raise StoreError("disk I/O error")

    async with running(tmp_path, receiver.clock, receiver.webhook()) as daemon:
        monkeypatch.setattr(outbox, "first_for", unreadable)
        monkeypatch.setattr(outbox, "backlogs", unreadable)
        assert "disk I/O error" in (await eventually(daemon.dispatcher.problems))[0]
        assert daemon.metric("outbox_pending") is None
        monkeypatch.undo()
        await eventually(lambda: not daemon.dispatcher.problems())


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
        webhook = receiver.webhook(url=url, secret=SECRET)
        async with running(tmp_path, receiver.clock, webhook) as daemon:
            await put(daemon.store, crash())
            await daemon.attempts_end("retry", 3)
            pending = await daemon.store.read(outbox.next_for, "webhook")
            told = [logs, pending, daemon.dispatcher.problems(), generate_latest(daemon.registry)]
    assert [entry["reason"] for entry in logs] == [reason]
    everything = repr([told, [path.read_bytes() for path in tmp_path.glob("*.db*")]])
    assert not [word for word in ("hush", "127.0.0.1", SECRET[6:]) if word in everything]


async def test_the_environments_proxy_is_used(tmp_path, receiver, monkeypatch):
    monkeypatch.setenv("http_proxy", receiver.url.partition("/hush")[0])
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setattr("oopswatch.alerts.webhook._LOCAL_HOSTS", ())
    async with (
        receiving() as behind,
        running(tmp_path, StoppedClock(), behind.webhook()) as daemon,
    ):
        await put(daemon.store, crash())
        await daemon.attempts_end("delivered")
    assert (len(receiver.requests), behind.requests) == (1, [])


async def test_alerts_for_a_removed_webhook_are_kept_and_mentioned(tmp_path):
    async with open_store(tmp_path) as store:
        await put(store, crash())
    with capture_logs() as logs:
        async with running(tmp_path, StoppedClock()) as daemon:
            await eventually(lambda: logs)
            assert daemon.metric("outbox_pending", target="hook") == 1
    assert (logs[0]["webhook"], logs[0]["alerts"]) == ("hook", 1)

"""The shipped templates, posted to stand-ins that refuse what GitHub and Jira would."""

import asyncio
import time
import tomllib
from contextlib import asynccontextmanager

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from oopswatch.alerts import delivery as delivery_module
from oopswatch.alerts.policy import Policy
from oopswatch.alerts.settings import AlertSettings, WebhookSettings
from oopswatch.runtime.clock import to_unix_s
from oopswatch.store import bugs
from oopswatch.store.alerting import outbox
from tests.support.alerts import alerting
from tests.support.logs import ROOT
from tests.support.manual import example
from tests.support.services import characters
from tests.support.stores import crash, decide, open_store, put
from tests.support.waiting import eventually

BAIT = '``` {noformat} @octocat "\\\n\x1b[2J'


def github(request, issue, number):
    assert request.path == "/repos/acme/kernel/issues"
    assert request.headers["Authorization"] == "Bearer token"
    assert 0 < characters(issue["title"]) <= 256
    assert characters(issue["body"]) <= 65_536
    return issue | {"number": number, "html_url": f"https://github.com/acme/kernel/issues/{number}"}


def jira(request, issue, number):
    fields = issue["fields"]
    assert request.path == "/rest/api/2/issue"
    assert request.headers["Authorization"] == "Bearer token"
    assert (fields["project"], fields["issuetype"]) == ({"key": "KERNEL"}, {"name": "Bug"})
    assert 0 < characters(fields["summary"]) <= 255
    assert "\n" not in fields["summary"]
    assert characters(fields["description"]) <= 32_767
    return {"id": "1", "key": f"KERNEL-{number}", "self": "https://jira.example.org/rest/api/2/1"}


TRACKERS = {
    "GitHub": (github, "https://github.com/acme/kernel/issues/{}"),
    "Jira": (jira, "https://jira.example.org/browse/KERNEL-{}"),
}
each_tracker = pytest.mark.parametrize("name", TRACKERS)


@asynccontextmanager
async def tracker(name, **changes):
    """The manual's webhook for a tracker, aimed at a stand-in, and the tickets that it gets."""
    tickets = []

    async def handle(request):
        issue = await request.json()
        try:
            answer = TRACKERS[name][0](request, issue, len(tickets) + 1)
        except (AssertionError, LookupError):
            return web.Response(status=422)
        tickets.append(issue)
        return web.json_response(answer, status=201)

    (table,) = tomllib.loads(example("alerts.md", name, "toml"))["webhook"]
    async with RawTestServer(handle) as server:
        table["url"] = str(server.make_url("/" + table["url"].split("/", 3)[3]))
        table["template"] = table["template"].replace("/etc/oopswatch", f"{ROOT}/config/templates")
        table["headers"]["Authorization"] = "Bearer token"
        yield WebhookSettings(**table | changes), tickets


async def link_of(daemon, result):
    return (await bugs.get(daemon.store, result.bug.id)).link


@each_tracker
async def test_each_bug_gets_one_ticket_even_in_a_storm_and_links_to_it(tmp_path, name):
    async with tracker(name) as (webhook, tickets), alerting(tmp_path, webhook) as daemon:
        results = [await daemon.see(f"WARNING in f{n}", kernel="6.1") for n in range(12)]
        await daemon.see("WARNING in f0", panicked=True)
        await decide(daemon.store).resolve([results[1].bug.id])
        assert (await daemon.see("WARNING in f1", kernel="6.2")).returned
        await daemon.reach("delivered", 12)
        assert len(await daemon.deliveries()) == len(tickets) == 12
        links = [await link_of(daemon, result) for result in results]
    assert links == [TRACKERS[name][1].format(number) for number in range(1, 13)]


@each_tracker
@pytest.mark.parametrize("text", [BAIT, "{" * 80, "\N{COLLISION SYMBOL}" * 80], ids=range(3))
async def test_any_report_fits_and_stays_in_its_block(tmp_path, name, text):
    async with tracker(name) as (webhook, tickets), alerting(tmp_path, webhook) as daemon:
        await daemon.see(text * 9, report=text * 2_000)
        await daemon.reach("delivered")
    (ticket,) = tickets
    sent = ticket["body"] if name == "GitHub" else ticket["fields"]["description"]
    assert sent.count("```" if name == "GitHub" else "{noformat}") == 4
    assert "@octocat" not in sent


async def test_a_persons_link_is_kept(tmp_path):
    async with (
        tracker("GitHub", events="bug.escalated") as (webhook, _),
        alerting(tmp_path, webhook) as daemon,
    ):
        result = await daemon.see()
        await decide(daemon.store).link([result.bug.id], "https://example.org/")
        await daemon.see(panicked=True)
        await daemon.reach("delivered")
        assert await link_of(daemon, result) == "https://example.org/"


@pytest.mark.parametrize("field", ["absent", "title", "labels", "labels.7"])
async def test_an_answer_without_a_url_is_reported_and_files_no_second_ticket(tmp_path, field):
    async with (
        tracker("GitHub", ticket_url=field) as (webhook, tickets),
        alerting(tmp_path, webhook) as daemon,
    ):
        result = await daemon.see("javascript:alert(1)")
        (delivery,) = await daemon.reach("delivered")
        assert (await link_of(daemon, result), len(tickets)) == (None, 1)
    assert delivery.outcome == "HTTP 201 Created, but the answer has no `ticket_url`"


@asynccontextmanager
async def slow_tracker(answer, **keys):
    """A webhook whose tracker files each ticket, and then answers with `await answer()`."""
    tickets = []

    async def handle(request):
        tickets.append(await request.json())
        return await answer()

    async with RawTestServer(handle) as server:
        yield WebhookSettings(url=str(server.make_url("/")), ticket_url="url", **keys), tickets


async def never():
    await asyncio.Event().wait()


async def gateway_timeout():
    return web.Response(status=504)


@pytest.mark.parametrize("answer", [never, gateway_timeout])
async def test_a_ticket_whose_answer_is_lost_waits_for_a_person(tmp_path, answer):
    async with (
        slow_tracker(answer, timeout_s=0.3) as (webhook, tickets),
        alerting(tmp_path, webhook) as daemon,
    ):
        await daemon.see()
        (delivery,) = await daemon.reach("unknown")
        assert (await outbox.resend_all(daemon.store), len(tickets)) == (0, 1)
        assert await outbox.resend(daemon.store, delivery.id, 0)
        daemon.store.outbox_event("webhook").set()
        await daemon.reach("unknown", attempts=2)
    assert len(tickets) == 2


async def test_a_tracker_that_cannot_be_reached_is_tried_again(tmp_path, closed_url):
    webhook = WebhookSettings(url=closed_url, ticket_url="url")
    async with alerting(tmp_path, webhook) as daemon:
        await daemon.see()
        await daemon.reach("pending", attempts=2, skipping_s=0.5)


async def test_a_stop_waits_for_the_trackers_answer(tmp_path, monkeypatch):
    monkeypatch.setattr(delivery_module, "STOP_GRACE_S", 0)

    async def late():
        await asyncio.sleep(0.2)
        return web.json_response({"url": "https://example.org/1"})

    async with slow_tracker(late) as (webhook, tickets):
        async with alerting(tmp_path, webhook) as daemon:
            await daemon.see()
            await eventually(lambda: tickets)
        async with alerting(tmp_path, webhook) as daemon:
            assert [each.state for each in await daemon.deliveries()] == ["delivered"]


async def test_a_ticket_that_a_kill_interrupted_is_not_filed_again(tmp_path):
    async with slow_tracker(never) as (webhook, tickets):
        async with open_store(tmp_path, Policy([webhook], AlertSettings())) as store:
            await put(store, crash(), -1)
            await outbox.note_start(store, (await outbox.next_for(store, "webhook")).id)
        async with alerting(tmp_path, webhook) as daemon:
            await daemon.reach("unknown")
    assert tickets == []


@pytest.mark.parametrize(
    ("status", "reset_s", "text", "wait_s"),
    [(403, 900, "", 900), (429, 900, "", 900), (403, 0, "a secondary rate limit", 60)],
)
async def test_githubs_rate_limits_are_waited_out(tmp_path, status, reset_s, text, wait_s):
    async def limited():
        reset = str(int(time.time() + reset_s))
        headers = {"x-ratelimit-remaining": "0" if reset_s else "40", "x-ratelimit-reset": reset}
        return web.Response(status=status, headers=headers, text=text)

    async with slow_tracker(limited) as (webhook, _), alerting(tmp_path, webhook) as daemon:
        await daemon.see()
        (delivery,) = await daemon.reach("pending", attempts=1)
    assert to_unix_s(delivery.next_attempt, 0) - time.time() == pytest.approx(wait_s, abs=20)

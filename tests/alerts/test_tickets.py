"""The shipped templates, posted to stand-ins that refuse what GitHub and Jira would."""

import time
import tomllib
from contextlib import asynccontextmanager

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from oopswatch.alerts.settings import WebhookSettings
from oopswatch.store import triage
from oopswatch.store.queries import search
from tests.support.alerts import alerting
from tests.support.logs import ROOT
from tests.support.manual import example
from tests.support.services import characters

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
    return (await daemon.store.read(search.by_id, result.bug.id)).link


@each_tracker
async def test_each_bug_gets_one_ticket_even_in_a_storm_and_links_to_it(tmp_path, name):
    async with tracker(name) as (webhook, tickets), alerting(tmp_path, webhook) as daemon:
        results = [await daemon.see(f"WARNING in f{n}", kernel="6.1") for n in range(12)]
        await daemon.see("WARNING in f0", panicked=True)
        await daemon.store.write(triage.resolve, [results[1].bug.id], time.time())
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
        await daemon.store.write(triage.link, [result.bug.id], time.time(), "https://example.org/")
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

"""The triage commands, beside a running daemon."""

import pytest

from tests.support.cli import json_lines, oopswatch
from tests.support.site import open_site
from tests.support.stores import crash, execute, put


@pytest.fixture
async def site(tmp_path):
    async with open_site(tmp_path) as site:
        yield site


@pytest.fixture
async def bug(site):
    await put(site.store, crash("WARNING in g", severity="warning", source="vm2"))
    return (await put(site.store, crash("gpf in f\x1b", kernel="6.1", panicked=True))).bug


def run(site, *arguments):
    return oopswatch(*arguments, "--state", site.store.folder)


def records(site, *arguments):
    return json_lines(run(site, *arguments, "--format", "json").stdout)


async def test_crashes_are_counted_by_day(site, bug):
    days = records(site, "crashes", bug.id, "--by", "day")
    assert (len(days), sum(day["crashes"] for day in days)) == (30, 1)


async def test_the_report_is_printed_alone(site, bug):
    assert run(site, "show", bug.id, "--report").stdout == "gpf in f\\x1b\n"


async def test_changes_are_seen_by_the_running_daemon(site, bug):
    steps = [
        (["mute", "--label", "pool=ci"], "open, and muted on pool=ci for good:", "open"),
        (["mute", "--for", "2h"], "everywhere until 20", "muted"),
        (["unmute"], "is open: gpf in f\\x1b", "open"),
        (["resolve"], "is resolved:", "resolved"),
        (["reopen"], "is open:", "open"),
    ]
    for arguments, said, state in steps:
        assert said in run(site, *arguments, bug.id[:9]).stdout
        assert (await site.get(f"bugs/{bug.id}"))["bug"]["state"] == state


@pytest.mark.parametrize("mistake", [["zz"], ["--for", "10"], ["--label", "ci"]])
async def test_one_mistake_changes_nothing(site, bug, mistake):
    assert run(site, "mute", bug.id, *mistake).exit_code == 2
    assert records(site, "bugs", "--status", "muted") == []


async def test_refused_alerts_are_queued_again(site, bug):
    await execute(site.store, "UPDATE outbox SET state = 'refused'")
    first, _ = records(site, "deliveries", "--status", "refused")
    assert run(site, "resend").exit_code == run(site, "resend", first["id"], "msg_0").exit_code == 2
    assert run(site, "resend", first["id"]).stdout == "Queued 1 alert again.\n"
    assert records(site, "resend", "--all") == [{"resent": 1}]

"""Storms, reminders and sources that stay down."""

import time
from dataclasses import replace
from types import SimpleNamespace

import pytest

from oopswatch.alerts import digests
from oopswatch.alerts.bodies import body_for
from oopswatch.store import triage
from oopswatch.store.alerting import throttle
from tests.support.alerts import PAGE, open_desk
from tests.support.stores import counts, crash, execute


async def flood(desk, titles):
    """Commit a crash for each title at once, and return what went out at once."""
    batch = f"{time.monotonic_ns()}"
    crashes = [replace(crash(title), id=f"{batch}-{n}") for n, title in enumerate(titles)]
    await desk.store.commit("vm1", None, crashes)
    return await desk.sent()


def listed(digest):
    return [entry["bug"]["title"] for entry in digest.content["digest"]["entries"]]


async def test_500_new_bugs_are_a_few_alerts_and_a_digest_even_across_a_restart(tmp_path):
    titles = [f"WARNING in f{n}" for n in range(500)]
    async with open_desk(tmp_path) as desk:
        first = await flood(desk, titles)
        assert await desk.wait(0) == []
    async with open_desk(tmp_path) as desk:
        (digest,) = await desk.wait(60)
        assert await desk.wait(60) == []
        assert len(await counts(desk.store)) == 500
    assert (len(first), digest.event) == (10, "digest")
    assert [alert.content["bug"]["title"] for alert in first] + listed(digest) == titles


@pytest.mark.parametrize(
    ("service", "parts"), [("discord", 9), ("teams", 2), ("google-chat", 2), ("slack", 1)]
)
async def test_a_chat_gets_as_many_digests_as_it_takes_to_list_every_bug(tmp_path, service, parts):
    titles = [f"KASAN: slab-use-after-free Read in driver_{n:03}_probe" for n in range(500)]
    async with open_desk(tmp_path, format=service) as desk:
        alerts = [*await flood(desk, titles), *await desk.wait(60)]
    text = "".join(body_for(desk.policy.webhooks[0], "m", each, 0).decode() for each in alerts)
    assert [title for title in titles if title not in text] == []
    assert len(alerts) == 10 + parts


async def test_digests_do_not_become_a_storm_themselves(tmp_path, monkeypatch):
    monkeypatch.setattr(digests, "MAX_PARTS", 2)
    async with open_desk(tmp_path, format="discord", storm_alerts=1) as desk:
        await flood(desk, [f"{n:0200}" for n in range(61)])
        first, last = await desk.wait(60)
    assert len(listed(first)) + len(listed(last)) == 60
    assert b"more, on the page" in body_for(desk.policy.webhooks[0], "m", last, 0)


async def test_a_storm_lasts_until_a_quiet_window(tmp_path):
    async with open_desk(tmp_path, storm_alerts=2) as desk:
        await flood(desk, "abcd")
        await desk.wait(60)
        assert await flood(desk, "e") == []
        assert [alert.event for alert in await desk.wait(0)] == ["bug.new"]
        await execute(desk.store, "UPDATE outbox SET raised_at = raised_at - 3600")
        assert await desk.see("f") == ["bug.new"]


async def test_a_digest_sums_up_repeats_and_overflows_into_another(tmp_path, monkeypatch):
    monkeypatch.setattr(throttle, "MAX_DIGEST_ENTRIES", 2)
    async with open_desk(tmp_path, events="crash", storm_alerts=1) as desk:
        await flood(desk, "aabcdab")
        await desk.periodic.flush()
        one, other = await desk.sent()
    assert (listed(one), listed(other)) == (["a", "b"], ["c", "d"])
    assert [entry["alerts"] for entry in one.content["digest"]["entries"]] == [2, 2]


async def test_storms_can_be_let_through(tmp_path):
    async with open_desk(tmp_path, storm_alerts=0) as desk:
        assert len(await flood(desk, "abcdefghijkl")) == 12


async def test_repeats_are_one_alert_and_a_count(tmp_path):
    events = ["bug.new", "bug.reminder"]
    async with open_desk(tmp_path, events=events, remind_every_s=3_600) as desk:
        assert len(await flood(desk, "a" * 300)) == 1
        assert await desk.wait(3_000) == []
        (reminder,) = await desk.wait(600)
        assert await desk.wait(86_400) == []
    assert (reminder.content["bug"]["count"], reminder.content["repeats"]) == (300, 299)


async def test_a_bug_that_was_muted_since_brings_no_reminder(tmp_path):
    async with open_desk(tmp_path, events="bug.reminder") as desk:
        await desk.see()
        await desk.triage(triage.mute, time.time())
        assert await desk.wait(86_400) == []


async def set_state(desk, state, **labels):
    status = {"name": "board", "source": "serial:/dev/tty\udcff", "reason": "No such device"}
    desk.consoles[:] = [SimpleNamespace(**status, labels=labels, state=state, since=desk.now())]
    assert await desk.wait(0) == []


async def test_an_outage_is_told_after_the_grace_period_and_once(tmp_path):
    async with open_desk(tmp_path) as desk:
        await set_state(desk, "down")
        assert await desk.wait(200) == []
        (alert,) = await desk.wait(100)
    source = alert.content["source"]
    assert (alert.event, source["name"], source["url"]) == (
        "source.down",
        "board",
        f"{PAGE}/consoles",
    )
    async with open_desk(tmp_path) as desk:
        await set_state(desk, "down")
        assert await desk.wait(3_600) == []
        await set_state(desk, "up")
        await desk.wait(10)
        await set_state(desk, "down")
        assert await desk.wait(200) == []
        assert len(await desk.wait(100)) == 1


async def test_a_source_that_connects_only_to_be_dropped_is_down(tmp_path):
    async with open_desk(tmp_path) as desk:
        await set_state(desk, "down")
        await desk.wait(200)
        await set_state(desk, "up")
        await set_state(desk, "down")
        assert len(await desk.wait(100)) == 1


async def test_a_guest_that_left_or_another_pools_outage_is_not_told(tmp_path):
    async with open_desk(tmp_path, labels={"pool": "prod"}) as desk:
        await set_state(desk, "gone", pool="prod")
        assert await desk.wait(3_600) == []
        await set_state(desk, "down", pool="ci")
        assert await desk.wait(3_600) == []


async def test_setting_the_clock_neither_hastens_nor_delays_an_outage(tmp_path):
    async with open_desk(tmp_path) as desk:
        await set_state(desk, "down")
        desk.clock_error_s = 86_400
        assert await desk.wait(200) == []
        desk.clock_error_s = -86_400
        assert len(await desk.wait(100)) == 1


async def test_a_source_that_was_removed_while_down_is_announced_when_it_is_down_again(tmp_path):
    async with open_desk(tmp_path) as desk:
        for _ in range(2):
            await set_state(desk, "down")
            assert len(await desk.wait(300)) == 1
            desk.consoles.clear()
            await desk.wait(3_600)

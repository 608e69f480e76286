"""Storms, reminders and sources that stay down."""

import json
import time
from dataclasses import replace

import pytest

from oopswatch.alerts import periodic
from oopswatch.alerts.message import Request, compose
from oopswatch.consoles.status import ConsoleStatus
from oopswatch.store import Batch
from oopswatch.store.alerting import digests, outbox
from tests.support.alerts import PAGE, open_queue
from tests.support.stores import counts, crash


async def flood(queue, titles):
    """Commit a crash for each title at once, and return what went out at once."""
    batch = f"{time.monotonic_ns()}"
    crashes = [replace(crash(title), id=f"{batch}-{n}") for n, title in enumerate(titles)]
    await queue.store.commit(Batch("vm1", crashes))
    return await queue.sent()


def body(queue, alert):
    return queue.policy.targets[0].chosen_format.body(Request("m", alert, queue.clock.now(), "key"))


def listed(digest):
    return [entry["bug"]["title"] for entry in digest.content["digest"]["entries"]]


async def test_500_new_bugs_are_a_few_alerts_and_a_digest_even_across_a_restart(tmp_path):
    titles = [f"WARNING in f{n}" for n in range(500)]
    async with open_queue(tmp_path) as queue:
        first = await flood(queue, titles)
        assert await queue.wait(0) == []
    async with open_queue(tmp_path) as queue:
        (digest,) = await queue.wait(60)
        assert await queue.wait(60) == []
        assert len(await counts(queue.store)) == 500
    assert (len(first), digest.event) == (10, "digest")
    assert [alert.content["bug"]["title"] for alert in first] + listed(digest) == titles


@pytest.mark.parametrize(
    ("service", "parts"), [("discord", 9), ("teams", 2), ("google-chat", 10), ("slack", 4)]
)
async def test_a_chat_gets_as_many_digests_as_it_takes_to_list_every_bug(tmp_path, service, parts):
    titles = [f"KASAN: slab-use-after-free Read in driver_{n:03}_probe" for n in range(500)]
    async with open_queue(tmp_path, format=service) as queue:
        alerts = [*await flood(queue, titles), *await queue.wait(60)]
    text = "".join(body(queue, each).decode() for each in alerts)
    assert [title for title in titles if title not in text] == []
    assert len(alerts) == 10 + parts


async def test_digests_do_not_become_a_storm_themselves(tmp_path, monkeypatch):
    monkeypatch.setattr(periodic, "MAX_DIGEST_PARTS", 2)
    async with open_queue(tmp_path, format="discord", storm_alerts=1) as queue:
        await flood(queue, [f"{n:0200}" for n in range(61)])
        first, last = await queue.wait(60)
    assert len(listed(first)) + len(listed(last)) == 60
    assert b"more, on the page" in body(queue, last)


async def test_a_storm_lasts_until_a_quiet_window(tmp_path):
    async with open_queue(tmp_path, storm_alerts=2) as queue:
        await flood(queue, "abcd")
        await queue.wait(60)
        assert [alert.event for alert in await flood(queue, "ef")] == ["bug.new"]
        assert [alert.event for alert in await queue.wait(60)] == ["bug.new"]
        await queue.wait(3_600)
        assert await queue.see("g") == ["bug.new"]


async def test_a_digest_sums_up_repeats_and_overflows_into_another(tmp_path, monkeypatch):
    monkeypatch.setattr(digests, "MAX_ENTRIES", 2)
    async with open_queue(tmp_path, events="crash", storm_alerts=1) as queue:
        await flood(queue, "aabcdab")
        while await queue.periodic.send_digests(queue.policy.targets, early=True):
            pass
        one, other = await queue.sent()
    assert (listed(one), listed(other)) == (["a", "b"], ["c", "d"])
    assert [entry["alerts"] for entry in one.content["digest"]["entries"]] == [2, 2]


async def test_a_digest_names_each_machine_with_a_fault(tmp_path):
    async with open_queue(tmp_path, format="slack", storm_alerts=1) as queue:
        for host in ("db1", "db2", "db3"):
            await queue.see(source=host, per_machine=True)
        (digest,) = await queue.wait(60)
    assert b"db2: " in body(queue, digest)
    assert b"db3: " in body(queue, digest)


async def test_storms_can_be_let_through(tmp_path):
    async with open_queue(tmp_path, storm_alerts=0) as queue:
        assert len(await flood(queue, "abcdefghijkl")) == 12


async def test_repeats_are_one_alert_and_a_count(tmp_path):
    events = ["bug.new", "bug.reminder"]
    async with open_queue(tmp_path, events=events, remind_every_s=3_600) as queue:
        assert len(await flood(queue, "a" * 300)) == 1
        assert await queue.wait(3_000) == []
        (reminder,) = await queue.wait(600)
        assert await queue.wait(86_400) == []
    assert (reminder.content["bug"]["count"], reminder.content["repeats"]) == (300, 299)


async def test_a_bug_that_was_muted_since_brings_no_reminder(tmp_path):
    async with open_queue(tmp_path, events="bug.reminder") as queue:
        await queue.see()
        await queue.triage("mute")
        assert await queue.wait(86_400) == []


async def set_state(queue, state, **labels):
    status = {"name": "board", "source": "serial:/dev/tty\udcff", "reason": "No such device"}
    queue.consoles[:] = [
        ConsoleStatus(**status, labels=labels, state=state, since=queue.clock.now())
    ]
    assert await queue.wait(0) == []


async def test_an_outage_is_announced_after_the_grace_period_and_once(tmp_path):
    async with open_queue(tmp_path) as queue:
        await set_state(queue, "down")
        assert await queue.wait(200) == []
        (alert,) = await queue.wait(100)
    source = alert.content["source"]
    assert (alert.event, source["name"], source["url"]) == (
        "source.down",
        "board",
        f"{PAGE}/consoles",
    )
    async with open_queue(tmp_path) as queue:
        await set_state(queue, "down")
        assert await queue.wait(3_600) == []
        await set_state(queue, "up")
        await queue.wait(10)
        await set_state(queue, "down")
        assert await queue.wait(200) == []
        assert len(await queue.wait(100)) == 1


async def test_a_source_that_connects_only_to_be_dropped_is_down(tmp_path):
    async with open_queue(tmp_path) as queue:
        await set_state(queue, "down")
        await queue.wait(200)
        await set_state(queue, "up")
        await set_state(queue, "down")
        assert len(await queue.wait(100)) == 1


async def test_a_guest_that_left_or_another_pools_outage_is_not_announced(tmp_path):
    async with open_queue(tmp_path, labels={"pool": "prod"}) as queue:
        await set_state(queue, "gone", pool="prod")
        assert await queue.wait(3_600) == []
        await set_state(queue, "down", pool="ci")
        assert await queue.wait(3_600) == []


async def test_setting_the_clock_neither_hastens_nor_delays_an_outage(tmp_path):
    async with open_queue(tmp_path) as queue:
        await set_state(queue, "down")
        queue.clock.wall_error_s = 86_400
        assert await queue.wait(200) == []
        queue.clock.wall_error_s = -86_400
        assert len(await queue.wait(100)) == 1


async def test_a_source_that_was_removed_while_down_is_announced_when_it_is_down_again(tmp_path):
    async with open_queue(tmp_path) as queue:
        for _ in range(2):
            await set_state(queue, "down")
            assert len(await queue.wait(300)) == 1
            queue.consoles.clear()
            await queue.wait(3_600)


async def outage_bodies(folder, *waits_s, **webhook):
    """What is sent for an outage that lasts these waits and ends after a restart."""
    async with open_queue(folder, **webhook) as queue:
        await set_state(queue, "down", pool="ci")
        bodies = [body(queue, alert) for wait_s in waits_s for alert in await queue.wait(wait_s)]
    async with open_queue(folder, **webhook) as queue:
        queue.clock.skip(sum(waits_s))
        await set_state(queue, "up", pool="ci")
        bodies += [body(queue, alert) for alert in await queue.wait(10)]
    return list(map(json.loads, bodies))


async def test_a_pagerduty_incident_is_resolved_when_the_console_is_back(tmp_path):
    down, up = await outage_bodies(tmp_path, 300, 3_600, routing_key="key")
    assert (down["event_action"], up["event_action"]) == ("trigger", "resolve")
    assert down["dedup_key"] == up["dedup_key"]


async def test_a_pagerduty_digest_of_outages_is_resolved_when_the_last_console_is_back(tmp_path):
    async def sent_while_down(names, wait_s):
        queue.consoles[:] = [
            ConsoleStatus(name=name, source=name, state="down" if name in names else "up", since=0)
            for name in "abc"
        ]
        alerts = [*await queue.wait(0), *await queue.wait(wait_s), *await queue.wait(0)]
        return [json.loads(body(queue, alert)) for alert in alerts]

    async with open_queue(tmp_path, routing_key="key", storm_alerts=1) as queue:
        await sent_while_down("abc", 300)
        await flood(queue, "xy")
        queue.clock.skip(60)
        await queue.periodic.send_digests(queue.policy.targets)
        digests_sent = await outbox.first_for(queue.store, "webhook", 9)
        assert len(await queue.sent()) == 2
        assert len(await sent_while_down("c", 10)) == 2
        _, last = await sent_while_down("", 10)
        assert await sent_while_down("", 10) == []
    of_outages, of_bugs = digests_sent
    assert listed(of_bugs.alert) == ["x", "y"]
    incident = compose(of_outages.id, of_outages.alert).key
    assert (last["event_action"], last["dedup_key"]) == ("resolve", incident)


async def test_alertmanager_fires_for_as_long_as_the_console_is_down(tmp_path):
    [first], [again], [end] = await outage_bodies(tmp_path, 300, 600, 600, format="alertmanager")
    assert first["labels"] == again["labels"] == end["labels"]
    assert first["startsAt"] == again["startsAt"] == end["startsAt"]
    assert end["endsAt"] < first["endsAt"] < again["endsAt"]


async def test_other_targets_hear_of_the_end_only_if_they_ask(tmp_path):
    assert len(await outage_bodies(tmp_path / "a", 300)) == 1
    (up,) = await outage_bodies(tmp_path / "b", 300, events="source.up")
    assert (up["event"], up["source"]["name"]) == ("source.up", "board")

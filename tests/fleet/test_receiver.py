"""From an edge's outbox, through its messages, into a hub's store."""

import json
from dataclasses import replace
from itertools import count, permutations

import pytest
from prometheus_client import CollectorRegistry

from oopswatch.fleet import messages
from oopswatch.fleet.edge import shorten
from oopswatch.fleet.edge.policy import forward_crash
from oopswatch.fleet.hub.receiver import Received, Receiver
from oopswatch.fleet.hub.registry import EdgeRegistry
from oopswatch.fleet.messages import EdgeIdentity, as_from, encode, zstd
from oopswatch.fleet.metrics import FleetMetrics
from oopswatch.kernel import excerpt_of, parse, with_excerpt
from oopswatch.runtime.clock import Clock
from oopswatch.runtime.health import Health
from oopswatch.store import CommitResult, pruning
from oopswatch.store import hub as hub_tables
from oopswatch.store.alerting import outbox
from oopswatch.store.db.salvage import has_garbled_values
from oopswatch.store.queries import bugs, reports
from oopswatch.store.transactions import reads
from tests.support.logs import GPF_LOG, lab_logs
from tests.support.stores import all_bugs, counts, crash, decide, open_store, put, rows

EDGE = EdgeIdentity("a1", "lab-a")
TIME = "2026-01-01T00:00:00Z"
MAX_PAYLOAD = 1 << 20


class Hub:
    def __init__(self, store):
        self.store, self._registry, self._sequence = store, CollectorRegistry(), count(1)
        metrics = FleetMetrics(self._registry, None, EdgeRegistry(Health(Clock())))
        metrics.role = "hub"
        self.receiver = Receiver(store, metrics)

    async def take(self, *payloads):
        await self.receiver.store([Received(next(self._sequence), "s", each) for each in payloads])

    def counted(self, outcome):
        labels = {"outcome": outcome}
        return self._registry.get_sample_value("oopswatch_fleet_messages_total", labels)

    async def stored(self, crash_id="c1"):
        match = await bugs.look_up(self.store, crash_id)
        return match.crash


@pytest.fixture
async def hub(tmp_path):
    async with open_store(tmp_path / "hub") as store:
        yield Hub(store)


def content(told=None, sender=EDGE, machine=None, **fields):
    told = replace(told or crash(), **{"id": "c1", "time": TIME} | fields)
    result = CommitResult(crash=told, bug=None, before=None, counted=True, named=machine)
    return as_from(sender, messages.crash_message(result))


def payload(told=None, sender=EDGE, **fields):
    return encode(sender, content(told, sender, **fields), MAX_PAYLOAD)


def real(log=GPF_LOG):
    return [with_excerpt(each, excerpt_of(each)) for each in parse(log.read_bytes())]


async def test_an_edge_queues_each_revision_once_even_of_a_muted_bug(tmp_path):
    async with open_store(tmp_path, forward_crash) as store:
        first = await put(store, crash(), machine="db1")
        await decide(store).mute([first.bug.id])
        await put(store, crash(), machine="db1")
        fatal = crash(report="longer than it was before, and fatal", panicked=True)
        await put(store, fatal, machine="db1")
        queued = [each.alert.content for each in await outbox.first_for(store, "nats", 9)]
    assert [(each["crash"]["revision"], each["machine"]) for each in queued] == [
        (0, "db1"),
        (1, "db1"),
    ]


async def test_real_crashes_arrive_unchanged_but_for_their_console(hub):
    sent = [each for log in lab_logs("lab-tagged/*.log")[:4] for each in real(log)]
    await hub.take(*(payload(each, id=f"n{number}_") for number, each in enumerate(sent)))
    for number, each in enumerate(sent):
        got = await hub.stored(f"n{number}_")
        assert got == replace(
            each, id=got.id, time=TIME, source="lab-a:", machine="lab-a:", labels={"edge": "lab-a"}
        )
        assert excerpt_of(got) == excerpt_of(each)


async def test_a_revision_keeps_its_surrounding_lines(hub):
    (whole,) = real()
    await hub.take(payload(crash(whole.title)), payload(whole, revision=1))
    assert excerpt_of(await hub.stored()) == excerpt_of(whole)


async def test_a_sighting_has_its_bug_as_the_store_does(hub):
    changes = [{}, {}, {"source": "b", "panicked": True}, {"time": "2020-01-01T00:00:00Z"}]
    changes += [{"kernel": "6.1"}, {"kernel": "6.1"}, {"kernel": "6.2"}, {"keys": ("alias",)}]
    for offset, change in enumerate(changes):
        result = await put(hub.store, replace(crash(), **change), offset)
        assert [result.bug] == await hub.store.read(all_bugs)


async def test_a_bug_on_200_hosts_is_one_alert_with_200_consoles(hub):
    await hub.take(
        *(payload(sender=EdgeIdentity(f"e{n}", f"host{n}"), id=f"c{n}") for n in range(200))
    )
    (bug,) = await hub.store.read(all_bugs)
    assert (bug.count, bug.consoles) == (200, 200)
    assert await rows(hub.store, "SELECT event FROM outbox") == [("bug.new",)]


@pytest.mark.parametrize("order", list(permutations(range(3))))
async def test_the_last_revision_wins_in_any_order_and_however_often(hub, order):
    texts = ["first\nand a line that was another's\n", "first\nlate\n", "first\nlate\npanic\n"]
    revisions = [payload(revision=n, report=texts[n], panicked=n == 2) for n in order]
    await hub.take(*revisions)
    await hub.take(*revisions)
    stored = await hub.stored()
    assert (stored.revision, stored.report, stored.panicked) == (2, texts[2], True)
    assert list((await counts(hub.store)).values()) == [1]
    assert hub.counted("stored") + hub.counted("repeated") == 6


async def test_one_machine_seen_by_two_edges_counts_once_and_its_panic_is_kept(hub):
    seen = {"machine": "db1", "uptime_s": 12.5}
    await hub.take(
        payload(report="a\n", **seen),
        payload(sender=EdgeIdentity("b2", "lab-b"), id="c2", report="a\nb\n", **seen),
        payload(report="a\nb\npanic\n", revision=1, panicked=True, **seen),
    )
    (bug,) = await hub.store.read(all_bugs)
    assert (bug.count, bug.panicked) == (1, True)


async def test_a_name_that_is_not_utf8_and_a_plain_json_message_are_taken(hub):
    await hub.take(zstd.decompress(payload(source="vm\udcff")))
    assert (await hub.stored()).source == "lab-a:vm?"


async def test_a_report_may_hold_any_number(hub):
    await hub.take(payload(report="12" * 2_500))
    assert (await hub.stored()).report == "12" * 2_500


async def test_retention_can_prune_a_hubs_crashes(hub):
    for number in range(4):
        await hub.take(payload(id=f"c{number}"))
    await pruning.delete_reports(hub.store, [2, 3])
    assert await pruning.surplus_crashes(hub.store, 0) == [2, 3]


BAD = {
    "empty": b"",
    "list": b"[]",
    "deep": b"[" * 100_000,
    "cut off": payload()[:-3],
    "two frames": payload() + payload(),
    "bomb": zstd.compress(b" " * (messages.MAX_JSON_BYTES + 1) + b"{}"),
    "no id": payload(id=None),
    "schema": payload(schema=2),
    "no title": payload(title=""),
    "type": payload(cpu="1"),
    "severity": payload(severity="dire"),
    "time": payload(time="yesterday"),
    "nan": payload(uptime_s=float("nan")),
    "too large for SQLite": payload(offset=2**70),
    "dump": encode(EDGE, content() | {"lines": [["text", 3]]}, MAX_PAYLOAD),
    "edge": payload(sender=EdgeIdentity("a1", "\x1b[2J")),
}


async def test_malformed_messages_are_counted_and_kept_and_block_nothing(hub):
    await hub.take(payload(id="before"), *BAD.values(), payload(id="after"))
    assert list((await counts(hub.store)).values()) == [2]
    kept = {each for (each,) in await rows(hub.store, "SELECT payload FROM set_aside")}
    assert [name for name, each in BAD.items() if each not in kept] == []
    assert (hub.counted("stored"), hub.counted("malformed")) == (2, len(BAD))


@pytest.mark.parametrize("value", [b'"\xff"', b"12" * 2_500], ids=["not UTF-8", "endless number"])
async def test_a_key_that_is_not_known_is_never_taken_for_damage(hub, value):
    await hub.take(zstd.decompress(payload(id="c"))[:-1] + b', "other": %s}' % value)
    assert (await reports.by_id(hub.store, "c")).report
    assert not await hub.store.read(has_garbled_values)


async def test_what_is_set_aside_is_bounded_and_counted_once(hub, monkeypatch):
    monkeypatch.setattr(hub_tables, "MAX_DEAD_LETTERS", 2)
    await hub.take(json.dumps({"schema": 2}).encode(), b"a", b"b", b"c")
    await hub.receiver.store([Received(4, "s", b"c")])
    kept = await rows(hub.store, "SELECT sequence, fault FROM set_aside ORDER BY seq")
    assert kept == [(3, "malformed"), (4, "malformed")]
    assert hub.counted("malformed") == 4


async def test_every_shorter_form_is_marked_and_joins_the_same_bug(hub):
    (whole,) = real()
    _, *forms = shorten.crash_forms(content(whole))
    for number, form in enumerate(forms):
        form["crash"]["id"] = f"c{number}"
        await hub.take(encode(EDGE, form, MAX_PAYLOAD))
        stored = await reads(reports.load)(hub.store, number + 1)
        is_cut = stored.report != whole.report
        assert whole.report.startswith(stored.report)
        assert (shorten.REPORT_CUT in stored.problems, stored.complete) == (is_cut, not is_cut)
        assert is_cut or shorten.EXCERPT_CUT in stored.problems
    assert await counts(hub.store) == {whole.title: len(forms)}
    assert encode(EDGE, forms[-1], 1280)

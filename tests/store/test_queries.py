"""Filters, searches and rates give the counts that the crashes would."""

import random

import pytest
from msgspec.structs import astuple

from oopswatch.kernel import Frame, Trace
from oopswatch.runtime.clock import to_rfc3339
from oopswatch.store import KernelRun, UnknownId, bad_hardware, kernel_runs, related
from oopswatch.store.db.paging import Window
from oopswatch.store.queries import breakdowns, filters, search, stats
from oopswatch.store.queries.breakdowns import Neighbours
from oopswatch.store.queries.filters import Filter
from tests.support.stores import crash, decide, open_store, put, rows

HOUR = 3600
START = 20_000 * 24 * HOUR


@pytest.fixture
async def store(tmp_path):
    async with open_store(tmp_path) as store:
        yield store


async def add(store, title, times=1, hour=0, **fields):
    for _ in range(times):
        [(offset,)] = await rows(store, "SELECT count(*) FROM crashes")
        dated = crash(title, time=to_rfc3339(START + hour * HOUR), **fields)
        result = await put(store, dated, offset)
    return result


async def ran(store, source, kernel, start_h, end_h, **fields):
    run = KernelRun(source, kernel, START + start_h * HOUR, START + end_h * HOUR, **fields)
    await kernel_runs.record(store, [run])


async def titles(store, **conditions):
    page = (await search.find(store, Filter(**conditions), None, "count", Window())).page
    return [bug.title for bug in page.items]


def stack(*functions):
    return {"function": functions[0], "frames": tuple(map(Frame, functions))}


@pytest.mark.parametrize("few_crashes", [0, 1000], ids=["from bugs", "from environments"])
@pytest.mark.parametrize(
    ("conditions", "expected"),
    [
        ({"file": "fs/ext4/inode.c"}, ["a"]),
        ({"file": "fs/"}, ["a"]),
        ({"file": "fs/ext"}, []),
        ({"file": "*/inode.c"}, ["a"]),
        ({"subsystem": "ext4"}, ["a"]),
        ({"test": "generic/001"}, ["a"]),
        ({"labels": {"pool": "ci"}}, ["b", "a"]),
        ({"labels": {"pool": "ci", "rack": "4"}}, ["b"]),
        ({"console": "edge"}, ["b"]),
        ({"console": "vm1", "kernel": "6.2"}, []),
        ({"text": "kfree_it"}, ["a"]),
        ({"text": "EDGE:vm 6.2"}, ["b"]),
        ({"text": "garbled"}, ["a"]),
        ({"text": "[  12.5]  ? kfree_it.isra.0+0x1f/0x80 [ext4]"}, ["a"]),
    ],
)
async def test_bugs_are_found(store, monkeypatch, few_crashes, conditions, expected):
    monkeypatch.setattr(filters, "_FEW_CRASHES", few_crashes)
    freed = (Trace("Freed", (Frame("kfree_it"),)),)
    where = {"file": "fs/ext4/inode.c", "subsystem": "EXT4 FILE SYSTEM", "test": "generic/001"}
    await add(store, "a", kernel="6.1", labels={"pool": "ci"}, traces=freed, **where)
    await put(store, crash("garbled", "a", complete=False), 99)
    await add(store, "b", source="edge:vm2", kernel="6.2", labels={"pool": "ci", "rack": "4"})
    assert await titles(store, **conditions) == expected


async def test_a_bug_is_found_by_its_link_its_note_in_any_case_and_ids_merged_into_it(store):
    x, y, z = [(await add(store, title)).bug.id for title in "xyz"]
    await add(store, "other")
    await decide(store).merge([y, x])
    await decide(store).merge([z, y])
    await decide(store).note([z], "Überlauf in [*^] der Queue")
    await decide(store).link([z], "https://bugs.example.org/7")
    for text in (x, y.upper(), "üBERLAUF", "https://bugs.example.org/7"):
        assert await titles(store, text=text) == ["z"], text
    assert await titles(store, text="ü*") == []


async def test_counts_and_order_under_a_time_are_those_of_the_crashes_since(store):
    old = await add(store, "old", times=5)
    await add(store, "old", hour=2.75, source="vm2")
    await add(store, "new", hour=2.25)
    new = await add(store, "new", times=2, hour=2.75)
    wanted = Filter(seen_since=START + 2.5 * HOUR)
    found = await search.find(store, wanted, None, "count", Window())
    assert [bug.title for bug in found.page.items] == ["new", "old"]
    time = to_rfc3339(START + 2.75 * HOUR)
    assert found.within == {new.bug.id: (2, 1, time, time), old.bug.id: (1, 1, time, time)}


@pytest.mark.parametrize("order", ["last_seen", "first_seen", "count", "consoles"])
async def test_ranking_the_likeliest_bugs_first_changes_no_page(store, monkeypatch, order):
    chance = random.Random(1)
    for _ in range(60):
        where = {"source": f"vm{chance.randrange(4)}", "kernel": chance.choice(["6.1", "6.2"])}
        await add(store, f"bug {chance.randrange(15)}", hour=chance.randrange(20), **where)
    wanted = Filter(kernel="6.1")

    async def fetch(window):
        return (await search.find(store, wanted, None, order, window)).page

    whole = await fetch(Window())
    monkeypatch.setattr(search, "_LIKELIEST", 5)
    pages = [await fetch(Window(2))]
    while pages[-1].next:
        pages.append(await fetch(Window(2, pages[-1].next)))
    assert [bug for page in pages for bug in page.items] == whole.items


async def test_a_crash_id_finds_its_bug(store):
    await add(store, "x")
    shown = (await add(store, "y")).crash.id[:12]
    assert await titles(store, text=shown) == ["y"]


async def test_a_filter_has_its_own_counts_crashes_and_neighbours(store):
    first = await add(store, "a", hour=1, test="t1")
    other = await add(store, "a", hour=2, source="vm2", test="t1")
    last = await add(store, "a", hour=3, test="t2")
    await add(store, "a", hour=4, source="vm2")
    bug, vm1 = last.bug.id, Filter(console="vm1")
    assert await search.counts_within(store, [bug], vm1) == {
        bug: (2, 1, first.crash.time, last.crash.time)
    }
    listed = await breakdowns.crashes(store, None, vm1, Window())
    assert [each.id for each in listed.items] == [last.crash.id, first.crash.id]
    assert await breakdowns.latest_report(store, bug, vm1) == last.crash
    assert await breakdowns.neighbours(store, first.crash.id) == Neighbours(None, other.crash.id)
    assert await breakdowns.neighbours(store, last.crash.id, vm1) == Neighbours(
        first.crash.id, None
    )
    tests = await breakdowns.breakdown(store, bug, "tests", Window())
    assert [(each.test, each.crashes) for each in tests.items] == [("t1", 2), ("t2", 1)]


async def test_a_machine_is_counted_once(store):
    places = [{"host": "db1"}, {"host": "db1", "source": "vm2"}, {"host": "db2"}, {}]
    results = [await add(store, "a", **place) for place in places]
    assert [(each.crash.machine, each.bug.machines) for each in results] == [
        ("db1", 1),
        ("db1", 1),
        ("db2", 2),
        ("vm1", 3),
    ]


async def test_duplicates_share_more_than_the_callers_that_every_bug_has(store):
    common = ("vfs_ioctl", "sys_ioctl", "entry")
    for number in range(8):
        unrelated = await add(store, f"other {number}", **stack(f"f{number}", *common))
    await add(store, "leak", **stack("ring_free", "ring_pop", "ring_drain", *common))
    bug = (await add(store, "gpf", **stack("ring_get", "ring_pop", "ring_drain", *common))).bug
    assert [each.bug.title for each in await related.likely_duplicates(store, bug.id)] == ["leak"]
    assert await related.likely_duplicates(store, unrelated.bug.id) == []


class TestRates:
    async def test_the_kernel_with_fewer_crashes_can_be_the_worse(self, store):
        await ran(store, "vm1", "6.1", 0, 1000)
        await add(store, "same", 10, kernel="6.1")
        await add(store, "worse", 10, kernel="6.1")
        await add(store, "gone", kernel="6.1")
        for title, times in [("same", 1), ("worse", 8), ("fresh", 1)]:
            await add(store, title, times, source="vm2", kernel="6.2")
        await ran(store, "vm2", "6.2", 0, 100)
        new, old = await stats.rates(store, "kernel")
        assert (astuple(old)[:6], astuple(new)[:6]) == (
            ("6.1", 21, 1, 1000, 21, 21),
            ("6.2", 10, 1, 100, 10, 100),
        )
        assert (new.rate_low, new.rate_high) == pytest.approx((47.95, 183.9), rel=0.01)  # Exact.
        comparison = await stats.compare(store, "6.1", "6.2")
        assert comparison.verdict == "worse"
        assert [(bug.change, bug.title) for bug in comparison.bugs] == [
            ("only_new", "fresh"),
            ("worse", "worse"),
            ("only_old", "gone"),
        ]
        with pytest.raises(UnknownId, match=r"6\.3"):
            await stats.compare(store, "6.1", "6.3")

    async def test_no_kernel_is_better_while_crashes_lie_outside_the_hours(self, store):
        for source, kernel in (("vm1", "6.1"), ("vm2", "6.2")):
            await ran(store, source, kernel, 0, 100)
        await add(store, "a", 20, kernel="6.1")
        await add(store, "a", 40, hour=-50, source="vm2", kernel="6.2")
        comparison = await stats.compare(store, "6.1", "6.2")
        assert (comparison.verdict, comparison.bugs, comparison.new.rate) == ("unknown", [], None)
        assert "leaves out 40 crashes" in comparison.basis

    async def test_overlapping_runs_of_one_machine_count_once(self, store):
        for source, start, end in [("tty", 4, 6), ("net", 0, 10), ("tty", 4, 12), ("net", 0, 10)]:
            await ran(store, source, "6.1", start, end, machine="db1")
        [rate] = await stats.rates(store, "machine")
        assert (rate.name, rate.machine_hours, rate.rate, rate.rate_low) == ("db1", 12, 0, 0)
        assert rate.rate_high == pytest.approx(3.689 / 12 * 1000, rel=0.01)

    async def test_a_crash_outside_the_known_hours_is_in_no_rate(self, store):
        await add(store, "a", 5, hour=-50, kernel="6.1")
        [unknown] = await stats.rates(store, "kernel")
        assert (unknown.crashes, unknown.machine_hours, unknown.rate) == (5, None, None)
        await ran(store, "vm1", "6.1", 0, 10)
        assert (await stats.rates(store, "kernel"))[0].rate is None
        await add(store, "a", 5, hour=5, kernel="6.1", subsystem="EXT4")
        for by in ("kernel", "subsystem"):
            [rate] = await stats.rates(store, by)
            assert (rate.crashes, rate.timed_crashes, rate.rate) == (10, 5, 500)
        [recent] = await stats.rates(store, "kernel", Filter(seen_since=START))
        assert recent.crashes == 5

    async def test_a_consoles_hours_go_to_its_one_host_and_not_to_many(self, store):
        await add(store, "a", host="db1", kernel="6.1")
        for host in ("web1", "web2"):
            await add(store, "a", source="syslog", host=host, kernel="6.1")
        for source in ("vm1", "syslog"):
            await ran(store, source, "6.1", 0, 10)
        found = await stats.rates(store, "machine")
        assert [(each.name, each.rate) for each in found] == [
            ("db1", 100),
            ("web1", None),
            ("web2", None),
        ]

    async def test_a_machine_with_many_bugs_of_its_own_is_suspected(self, store):
        for number in range(5):
            own = await add(store, f"random {number}", source="bad", kernel="6.2")
        await add(store, "loop", source="old", kernel="6.1")
        assert await bad_hardware.suspects(store) == []  # No other has run its kernel.
        await add(store, "loop", 20, source="busy", kernel="6.2")
        await add(store, "Machine check", source="dimm", hardware_fault=True)
        suspects = await bad_hardware.suspects(store)
        assert [(each.machine, each.own_bugs) for each in suspects] == [("bad", 5), ("dimm", 1)]
        await decide(store).resolve([own.bug.id])
        assert (await bad_hardware.suspects(store))[0].own_bugs == 4

    async def test_fuzzers_that_all_find_rare_bugs_are_not_suspected(self, store):
        for number in range(20):
            await add(store, f"rare {number}", source=f"vm{number % 3}", kernel="6.1")
        assert await bad_hardware.suspects(store) == []

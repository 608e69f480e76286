"""Each crash is counted once, under the right bug."""

from dataclasses import replace

import pytest

from oopswatch.kernel import Excerpt, ExcerptLine, excerpt_of, with_excerpt
from oopswatch.store.queries import reports
from oopswatch.store.recording import variants
from oopswatch.store.transactions import reads
from tests.support.stores import all_bugs, counts, crash, execute, open_store, put, rows


@pytest.fixture
async def store(tmp_path):
    async with open_store(tmp_path) as store:
        yield store


async def alert_count(store):
    return len(await rows(store, "SELECT id FROM outbox"))


async def test_a_crash_comes_back_whole(store):
    excerpt = Excerpt((ExcerptLine("login:", None), ExcerptLine("BUG", 0)), ("BUG",))
    result = await put(store, with_excerpt(crash(labels={"rack": "4"}, pid=7), excerpt))
    stored = await reads(reports.latest)(store, result.bug.id)
    assert stored == result.crash
    assert excerpt_of(stored) == excerpt


async def test_repeats_are_tallied_under_one_bug(store):
    await put(store, crash(kernel="6.1", time="2026-03-02T10:00:00Z"))
    await put(store, crash(kernel="6.2", time="2026-03-03T12:00:00+02:00", panicked=True), 1)
    await put(store, crash(source="syslog", host="a", time="2026-03-01T00:00:00Z"))
    last = await put(store, crash(source="syslog", host="b", time="2026-03-02T00:00:00Z"), 1)
    assert last.bug.to_dict() == {
        "id": last.before.id,
        "title": "general protection fault in f",
        "kind": "gpf",
        "severity": "error",
        "keys": ["general protection fault in f"],
        "state": "open",
        "count": 4,
        "first_seen": "2026-03-01T00:00:00Z",
        "last_seen": "2026-03-03T10:00:00Z",
        "consoles": 3,
        "kernels": ["6.2", "6.1"],
        "panicked": True,
        "url": None,
        "mutes": [],
        "fixed_releases": [],
        "machines": 3,
        "hardware_fault": False,
        "suspect": None,
        **dict.fromkeys(["file", "subsystem", "note", "link", "fixed_in", "distinction"]),
    }
    assert await alert_count(store) == 1


async def test_reading_again_changes_nothing_not_even_the_time(store):
    first = await put(store, crash(time="2026-03-01T00:00:00Z"))
    again = await put(store, crash(time="2026-03-09T00:00:00Z"))
    assert (again.counted, again.changed) == (False, False)
    assert (again.crash, again.bug) == (first.crash, first.bug)


async def test_the_same_offset_in_a_new_generation_is_a_new_crash(store):
    await put(store, crash())
    assert (await put(store, crash(), generation=1)).bug.count == 2


async def test_a_pruned_crash_is_not_counted_or_kept_when_read_again(store):
    await put(store, crash())
    await execute(store, "DELETE FROM reports")
    again = await put(store, crash())
    assert (again.bug.count, again.changed) == (1, False)
    assert await reads(reports.latest)(store, again.bug.id) is None


async def test_counts_outlive_the_crashes(store):
    first = await put(store, crash(kernel="6.1"))
    await execute(store, "DELETE FROM crashes")
    assert await store.read(all_bugs) == [first.bug]


async def test_text_that_sqlite_cannot_hold_is_escaped(store):
    odd = crash("BUG in a\0b'; DROP TABLE bugs; --", source="caf\udce9.log", time="yesterday")
    await put(store, odd)
    stored = await put(store, odd, 1)
    assert await counts(store) == {"BUG in a\\x00b'; DROP TABLE bugs; --": 2}
    assert (await reads(reports.latest)(store, stored.bug.id)).title == odd.title
    assert (await store.cursor(odd.source)).offset == 1


class TestJoining:
    async def test_an_alias_ties_symptoms_together(self, store):
        await put(store, crash("gpf in f", "bad-access in f"))
        joined = await put(store, crash("KASAN in f", "bad-access in f"), 1)
        assert joined.bug.keys == ("gpf in f", "KASAN in f", "bad-access in f")
        assert await counts(store) == {"gpf in f": 2}

    async def test_the_title_wins_over_an_older_alias_and_bugs_never_merge(self, store):
        await put(store, crash("old", "x"))
        await put(store, crash("young", "y"), 1)
        await put(store, crash("young", "x"), 2)
        assert await counts(store) == {"old": 1, "young": 2}

    async def test_among_aliases_the_oldest_bug_wins(self, store):
        await put(store, crash("old", "x"))
        await put(store, crash("young", "y"), 1)
        assert (await put(store, crash("third", "y", "x"), 2)).bug.title == "old"

    @pytest.mark.parametrize("doubt", [{"ambiguous": True}, {"complete": False}])
    async def test_a_doubtful_crash_adds_no_key(self, store, doubt):
        await put(store, crash("a", "x"))
        assert (await put(store, crash("b", "x", "y", **doubt), 1)).bug.keys == ("a", "x")
        assert (await put(store, crash("c", "y"), 2)).before is None

    async def test_a_bug_is_as_severe_as_its_worst_crash(self, store):
        await put(store, crash("a", "x", severity="notice"))
        await put(store, crash("b", "x", severity="error"), 1)
        assert (await put(store, crash("c", "x", severity="warning"), 2)).bug.severity == "error"

    async def test_keys_are_bounded(self, store, monkeypatch):
        monkeypatch.setattr(variants, "MAX_KEYS", 3)
        for number in range(5):
            last = await put(store, crash(f"symptom {number}", "x"), number)
        assert (len(last.bug.keys), last.bug.count) == (3, 5)


class TestRevisions:
    CUT = crash("gpf", complete=False, report="head\n")
    WHOLE = crash("gpf in f", "bad-access in f", kernel="6.1", revision=1, report="head\nrest\n")

    async def test_a_late_panic_updates_and_counts_nothing(self, store):
        await put(store, crash())
        late = await put(store, crash(revision=1, panicked=True))
        assert (late.counted, late.before.panicked, late.bug.panicked) == (False, False, True)
        assert (late.bug.count, await alert_count(store)) == (1, 1)

    async def test_a_better_title_renames_the_bug_it_started(self, store):
        cut = await put(store, self.CUT)
        whole = await put(store, self.WHOLE)
        assert whole.bug == replace(
            cut.bug, title="gpf in f", keys=self.WHOLE.keys, kernels=("6.1",)
        )
        assert await alert_count(store) == 1

    async def test_a_better_title_moves_it_to_a_known_bug(self, store):
        await put(store, self.WHOLE)
        await put(store, self.CUT, 1)
        await put(store, self.WHOLE, 1)
        assert await counts(store) == {"gpf in f": 2}

    async def test_a_better_title_that_leaves_a_shared_bug_is_announced(self, store):
        alone = await put(store, replace(self.CUT, time="2026-03-01T00:00:00Z"))
        await put(store, replace(self.CUT, source="vm2", time="2026-03-02T00:00:00Z"))
        moved = await put(store, replace(self.WHOLE, source="vm2"))
        assert await store.read(all_bugs) == [moved.bug, alone.bug]
        assert await alert_count(store) == 2

    @pytest.mark.parametrize("revision", [0, 1, 2])
    async def test_a_pause_while_reading_again_does_not_undo_it(self, store, revision):
        await put(store, self.WHOLE)
        assert not (await put(store, replace(self.CUT, revision=revision))).changed

    async def test_a_fuller_report_wins_though_revisions_started_again(self, store):
        await put(store, self.WHOLE)
        fuller = await put(store, replace(self.WHOLE, revision=0, report="head\nrest\npanic\n"))
        assert (fuller.crash.report, fuller.crash.revision) == ("head\nrest\npanic\n", 2)

    async def test_a_revision_may_drop_a_foreign_line(self, store):
        await put(store, crash(report="head\nforeign\nrest\n"))
        assert (await put(store, crash(report="head\nrest\n", revision=1))).changed


class TestOneMachine:
    NET = crash(source="netconsole", uptime_s=4.25, report="short\n")
    PSTORE = crash(source="pstore", uptime_s=4.25, report="short\nand the rest\n")

    @pytest.mark.parametrize("order", [(NET, PSTORE), (PSTORE, NET)])
    async def test_its_consoles_report_one_crash_and_the_fullest_is_kept(self, store, order):
        for each in order * 2:
            last = await put(store, each, machine="db1")
        assert (last.bug.count, last.bug.consoles) == (1, 1)
        assert (await reads(reports.latest)(store, last.bug.id)).report == self.PSTORE.report

    @pytest.mark.parametrize(
        ("other", "machine"),
        [
            (PSTORE, "db2"),
            (PSTORE, None),
            (replace(PSTORE, uptime_s=4.5), "db1"),
            (replace(PSTORE, boot_id="second"), "db1"),
            (NET, "db1"),
        ],
        ids=["machine", "no machine", "uptime", "boot", "same console"],
    )
    async def test_anything_else_is_another_crash(self, store, other, machine):
        await put(store, replace(self.NET, boot_id="first"), machine="db1")
        assert (await put(store, other, 1, machine=machine)).bug.count == 2

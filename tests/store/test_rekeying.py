"""A release that titles a stored crash differently does not announce its bug again."""

import asyncio
import threading
from dataclasses import replace

import pytest
from prometheus_client import CollectorRegistry

from oopswatch.kernel import Rules, excerpt_of, parse, with_excerpt
from oopswatch.store import (
    Batch,
    Cursor,
    ParserSetup,
    StoreOutage,
    decisions,
    merging,
    pruning,
    splitting,
)
from oopswatch.store.direct import visiting
from oopswatch.store.recording import rekeying, variants
from oopswatch.store.transactions import reads, writes
from tests.support.intake import warning
from tests.support.logs import GPF_LOG, lab_logs
from tests.support.stores import (
    all_bugs,
    counts,
    crash,
    decide,
    execute,
    open_store,
    put,
    rekeyed,
    rows,
)
from tests.support.waiting import DEADLINE_S

LATER = 100_000
"""An offset past the stored crashes."""


def read(text):
    return [with_excerpt(each, excerpt_of(each)) for each in parse(text, "vm1")]


def warned(function, title=None, **fields):
    """A real crash, under the title that an older release gave it."""
    [found] = read(warning(function))
    return replace(found, title=title, keys=(title,), **fields) if title else found


async def store_of_an_old_release(folder, *crashes):
    """It went by keys alone, and kept no signatures."""
    results = []
    async with open_store(folder) as store:
        for offset, each in enumerate(crashes):
            each = replace(each, id=store.crash_id("vm1", 0, offset), offset=offset)
            results += await store.commit(Batch("vm1", [each], Cursor(0, offset), is_imported=True))
            await execute(store, f"UPDATE variants SET {variants.UNSIGNED}")
        await execute(store, f"UPDATE variants SET {variants.UNSIGNED}, frames = ''")
        await execute(store, "UPDATE bugs SET titled_by = 'an old release'")
        await execute(store, "UPDATE crashes SET parser = ''")
    return [result.bug for result in results]


async def upgraded(store):
    await rekeyed(store)
    return await counts(store)


@pytest.fixture
def go_on(monkeypatch):
    """Holds the re-keying of whole batches up until it is set."""
    event, reread = threading.Event(), rekeying.reread

    def held(db, seqs, parser):
        return (db.total_changes or event.wait(DEADLINE_S)) and reread(db, seqs, parser)

    monkeypatch.setattr(rekeying, "reread", reads(held))
    yield event
    event.set()


async def test_the_bug_keeps_its_id_count_state_and_old_key(tmp_path):
    [old] = await store_of_an_old_release(tmp_path, warned("f", "WARNING in helper"))
    registry = CollectorRegistry()
    async with open_store(tmp_path, registry=registry) as store:
        await decide(store).mute([old.id])
        bug = (await put(store, warned("f"), LATER)).bug
        assert (bug.id, bug.title, bug.count, bug.state) == (old.id, "WARNING in f", 2, "muted")
        assert "WARNING in helper" in bug.keys
        assert await rows(store, "SELECT count(*) FROM outbox") == [(1,)]
        assert await rekeying.stale_bugs(store, ParserSetup()) == []
        assert registry.get_sample_value("oopswatch_rekeyed_bugs_total") == 1


async def test_a_bug_that_now_has_two_titles_answers_to_both(tmp_path):
    await store_of_an_old_release(
        tmp_path, warned("f", "WARNING in x"), warned("g", "WARNING in x")
    )
    async with open_store(tmp_path) as store:
        await put(store, warned("g"), LATER)
        assert await counts(store) == {"WARNING in f": 3}


async def test_two_bugs_that_now_have_one_title_do_not_merge(tmp_path):
    await store_of_an_old_release(tmp_path, warned("f", "WARNING in x"), warned("f"))
    async with open_store(tmp_path) as store:
        await upgraded(store)
        await put(store, warned("f"), LATER)
        assert await counts(store) == {"WARNING in x": 1, "WARNING in f": 2}


async def test_a_crash_that_is_read_again_after_the_upgrade_counts_once(tmp_path):
    await store_of_an_old_release(tmp_path, warned("f", "WARNING in x"))
    async with open_store(tmp_path) as store:
        await put(store, warned("f"))
        assert await upgraded(store) == {"WARNING in f": 1}


async def test_a_merge_and_a_title_outlast_pruning_and_rekeying(tmp_path):
    old = [warned("f", "WARNING in x"), warned("g", "WARNING in y"), warned("f", "WARNING in x")]
    first, second, _ = await store_of_an_old_release(tmp_path, *old)
    with visiting(tmp_path, write=True) as db:
        merging.merge(db, 0, None, [first.id, second.id])
        decisions.retitle(db, 0, None, [first.id], "Mine")
        pruning.delete_reports(db, pruning.surplus_reports(db, float("inf"), 0))
    async with open_store(tmp_path) as store:
        await put(store, warned("g"), LATER)
        assert await counts(store) == {"Mine": 4}


async def test_a_silence_does_not_take_the_title_of_the_last_words(tmp_path):
    silence = warned("f", "no output from console", kind="console-silent")
    await store_of_an_old_release(tmp_path, silence, crash("no raw lines"))
    async with open_store(tmp_path) as store:
        assert await upgraded(store) == {"no output from console": 1, "no raw lines": 1}


async def test_the_same_parser_changes_no_bug_however_tangled_its_lines(tmp_path):
    crashes = [each for log in lab_logs()[::4] for each in read(log.read_bytes())]
    await store_of_an_old_release(tmp_path, *crashes)
    with_keys = "SELECT title, key FROM bugs JOIN bug_keys ON bug = seq"
    async with open_store(tmp_path) as store:
        await upgraded(store)
        known = {key for each in crashes for key in each.keys}
        assert {key for _, key in await rows(store, with_keys)} <= known
        assert all(bug.title in known for bug in await store.read(all_bugs))


async def test_only_what_seems_new_waits(tmp_path, go_on):
    await store_of_an_old_release(tmp_path, warned("f", "WARNING in x"), warned("g"))
    async with open_store(tmp_path) as store:
        waiting = asyncio.create_task(put(store, warned("f"), LATER))
        assert (await put(store, warned("g"), LATER + 1)).bug.count == 2
        assert "new bugs wait" in store.notices()[0]
        go_on.set()
        assert (await waiting).bug.count == 2


async def test_stopping_half_way_announces_nothing(tmp_path, go_on):
    await store_of_an_old_release(tmp_path, warned("f", "WARNING in x"))
    async with open_store(tmp_path) as store:
        waiting = asyncio.create_task(put(store, warned("f"), LATER))
        await execute(store, "SELECT 1")
        close = store.close
        store.close = lambda: go_on.set() or close()  # By then the re-keying is cancelled.
    with pytest.raises(StoreOutage):
        await waiting
    async with open_store(tmp_path) as store:
        assert await upgraded(store) == {"WARNING in f": 1}


async def test_new_rules_rekey_the_bugs_of_a_running_store(tmp_path):
    rules = Rules(skip_functions=("vport_*",))
    [before], [after] = (
        parse(GPF_LOG.read_bytes(), "vm1", rules=each) for each in (Rules(), rules)
    )
    async with open_store(tmp_path) as store:
        await put(store, with_excerpt(before, excerpt_of(before)))
        store.use_parser(ParserSetup(rules=rules))
        bug = (await put(store, replace(after, code=None), LATER)).bug
        assert (bug.title, bug.count) == (after.title, 2) != (before.title, 2)


@pytest.mark.parametrize(
    "take_back",
    [
        lambda db, bug: decisions.undo(db, 0, None, None),
        lambda db, bug: splitting.split(db, 0, None, [bug]),
        lambda db, bug: splitting.split(db, 0, None, [bug], titles=["WARNING in helper"]),
    ],
    ids=["undo", "split", "split by the old title"],
)
async def test_crashes_under_a_new_title_leave_a_merged_bug_with_the_old_ones(tmp_path, take_back):
    first, second = await store_of_an_old_release(
        tmp_path, warned("f"), warned("g", "WARNING in helper")
    )
    with visiting(tmp_path, write=True) as db:
        merging.merge(db, 0, None, [first.id, second.id])
    async with open_store(tmp_path) as store:
        assert (await put(store, warned("g"), LATER)).bug.id == first.id
        outcome = await writes(take_back)(store, first.id)
        assert [(bug.id, bug.count) for bug in outcome.bugs] == [(first.id, 1), (second.id, 2)]
        assert (await put(store, warned("g"), 2 * LATER)).bug.id == second.id


async def test_the_causes_that_a_bug_holds_stay_known_and_no_other_does(tmp_path):
    def called_from(module):
        [found] = read(
            warning("f")
            .replace(b"f+0x19/0x40", f"f+0x19/0x40 [{module}]".encode())
            .replace(b" lab_write+0x19/0x40", f" f+0x19/0x40 [{module}]".encode())
        )
        return found

    modules = ["acme", "zeta", "omni", "acme"]
    [old, *_] = await store_of_an_old_release(tmp_path, *map(called_from, modules))
    async with open_store(tmp_path) as store:
        later = ["other", *modules]
        results = [await put(store, called_from(each), LATER + n) for n, each in enumerate(later)]
        assert [result.bug.id == old.id for result in results] == [False, *[True] * 4]
        assert results[-1].bug.count == 8


async def test_a_crash_that_was_parsed_before_a_reload_is_known_under_the_new_rules(tmp_path):
    rules = Rules(skip_functions=("f",))
    [after] = parse(warning("f"), "vm1", rules=rules)
    async with open_store(tmp_path) as store:
        store.use_parser(ParserSetup(rules=rules))
        await rekeyed(store)
        first = await put(store, warned("f"))
        assert after.title != first.crash.title
        assert (await put(store, replace(after, code=None), LATER)).bug.id == first.bug.id


class TestReadingAgain:
    PANIC = b"Kernel panic - not syncing: kernel: panic_on_warn set ...\n"

    @pytest.mark.parametrize("offset", [0, 37], ids=["same start", "another start"])
    async def test_it_moves_and_sends_nothing(self, tmp_path, offset):
        old = warned("f", "WARNING in x"), warned("f")
        first, second = await store_of_an_old_release(tmp_path, *old)
        async with open_store(tmp_path) as store:
            await decide(store).resolve([second.id])
            again = await put(store, replace(warned("f"), revision=5), offset)
            assert (again.changed, again.returned) == (False, False)
            after = {bug.id: (bug.count, bug.state) for bug in await store.read(all_bugs)}
            assert after == {first.id: (1, "open"), second.id: (1, "resolved")}

    async def test_the_same_lines_right_after_it_are_another_crash(self, tmp_path):
        await store_of_an_old_release(tmp_path, warned("f"))
        async with open_store(tmp_path) as store:
            assert (await put(store, warned("f"), len(warning("f")))).counted

    async def test_a_panic_that_has_followed_since_is_taken(self, tmp_path):
        [old] = await store_of_an_old_release(tmp_path, warned("f", "WARNING in x"))
        async with open_store(tmp_path) as store:
            [whole] = read(warning("f") + self.PANIC)
            result = await put(store, whole)
            assert (result.first_panic, result.bug.id, result.bug.count) == (True, old.id, 1)
            assert result.bug.panicked
            assert not (await put(store, whole)).changed

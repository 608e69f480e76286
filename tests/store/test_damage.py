"""A damaged database is kept, and what is legible in it lives on in a new one."""

import random
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import pytest

from oopswatch.store import StoreOutage
from oopswatch.store.alerting import outbox
from oopswatch.store.db import corruption, database
from tests.store.damage import PAGE, overwrite, wreck_table
from tests.support.stores import (
    all_bugs,
    counts,
    crash,
    decide,
    execute,
    in_time,
    open_store,
    put,
    rows,
)

TITLES = [f"WARNING in f{number}" for number in range(12)]


@pytest.fixture
async def path(tmp_path):
    """A closed store with a crash of each title. The first bug is muted."""
    noise = random.Random(1)
    async with open_store(tmp_path) as store:
        for offset, title in enumerate(TITLES):
            result = await put(store, crash(title, report=noise.randbytes(3000).hex()), offset)
            if not offset:
                await decide(store).mute([result.bug.id])
    return tmp_path / database.FILE_NAME


async def replaced(store):
    """The one database that was set aside, once the store works again."""
    await in_time(
        store, lambda: corruption.set_aside_in(store.folder) and not store.health.problems()
    )
    [folder] = corruption.set_aside_in(store.folder)
    assert await rows(store, "PRAGMA integrity_check") == [("ok",)]
    assert await rows(store, "PRAGMA foreign_key_check") == []
    return folder / database.FILE_NAME


async def test_a_file_that_is_no_database_is_kept_as_it_was(tmp_path):
    (tmp_path / database.FILE_NAME).write_text("some notes\n" * 100)
    async with open_store(tmp_path) as store:
        kept = await replaced(store)
        assert (await put(store, crash())).counted
        assert store.notices() == [f"a damaged database was set aside in {kept.parent}"]
    assert kept.read_text() == "some notes\n" * 100


async def test_damage_to_reports_costs_no_bug_count_mute_cursor_or_alert(path):
    async with open_store(path.parent) as store:
        before = await store.read(all_bugs), await store.cursors(), store.uuid
        alerts = await rows(store, "SELECT id FROM outbox")
    wreck_table(path, "reports")
    damaged = path.read_bytes()
    async with open_store(path.parent) as store:
        assert (await replaced(store)).read_bytes() == damaged
        assert (await store.read(all_bugs), await store.cursors(), store.uuid) == before
        assert await rows(store, "SELECT id FROM outbox") == alerts
        assert not (await put(store, crash(TITLES[3]), 3)).counted


async def test_a_cut_off_file_keeps_what_came_before_the_cut(path):
    path.write_bytes(path.read_bytes()[: -3 * PAGE])
    async with open_store(path.parent) as store:
        await replaced(store)
        assert await counts(store) == dict.fromkeys(TITLES, 1)


async def test_a_schema_that_is_no_longer_text(path):
    overwrite(path, path.read_bytes().index(b"CREATE TABLE mutes") + 7, b"\xbd\xbd")
    async with open_store(path.parent) as store:
        await replaced(store)
        assert await counts(store) == dict.fromkeys(TITLES, 1)


async def test_without_cursors_an_old_offset_is_a_new_crash(path):
    wreck_table(path, "cursors")
    async with open_store(path.parent) as store:
        await replaced(store)
        result = await put(store, crash(TITLES[0]), 0)
        assert (result.counted, result.bug.count) == (True, 2)


async def test_a_garbled_alert_holds_up_no_other(path):
    async with open_store(path.parent) as store:
        await execute(store, "UPDATE outbox SET content = substr(content, 2) WHERE seq = 1")
        with pytest.raises(StoreOutage, match="garbled"):
            await outbox.next_for(store, "hook")
        await replaced(store)
        assert (await outbox.next_for(store, "hook")).alert.content == {"title": TITLES[1]}


async def test_a_garbled_signature_costs_no_other_bug(path):
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("UPDATE variants SET signature = x'a5a5' WHERE title = ?", (TITLES[1],))
    async with open_store(path.parent) as store:
        with pytest.raises(StoreOutage):
            await put(store, crash(TITLES[1]), 100)
        await replaced(store)
        results = [await put(store, crash(title), 100 + n) for n, title in enumerate(TITLES[:3])]
        assert [result.before is None for result in results] == [False, True, False]


async def test_a_false_alarm_changes_nothing(path):
    async with open_store(path.parent) as store:
        with pytest.raises(StoreOutage):
            await execute(store, "SELECT * FROM nonsense")
        await in_time(store, lambda: "seems" not in str(store.health.problems()))
        assert await counts(store) == dict.fromkeys(TITLES, 1)
        assert corruption.set_aside_in(store.folder) == []


async def test_with_no_room_for_a_new_one_it_stays_in_place_until_there_is(path, monkeypatch):
    def fill_the_disk(damaged, draft, uuid):
        draft.touch()
        raise OSError(28, "No space left on device")

    wreck_table(path, "reports")
    salvage = corruption.salvage
    monkeypatch.setattr(corruption, "salvage", fill_the_disk)
    async with open_store(path.parent) as store:
        await in_time(store, lambda: "No space left" in str(store.health.problems()))
        with pytest.raises(StoreOutage):
            await put(store, crash())
        monkeypatch.setattr(corruption, "salvage", salvage)
        await replaced(store)
        assert len(await counts(store)) == len(TITLES)


async def test_a_kill_between_the_two_renames_loses_nothing(path):
    path.rename(f"{path}.draft")
    async with open_store(path.parent) as store:
        assert len(await counts(store)) == len(TITLES)


async def test_a_damaged_store_of_the_first_schema_is_upgraded_too(tmp_path):
    path = tmp_path / database.FILE_NAME
    with closing(sqlite3.connect(path)) as db:
        db.executescript(Path(__file__).with_name("schema-1.sql").read_text("utf-8"))
    wreck_table(path, "outbox")
    async with open_store(tmp_path) as store:
        await replaced(store)
        states = [bug.state for bug in await store.read(all_bugs)]
        assert states == ["resolved", "open", "muted", "open"]


def scramble(path, seed):
    chance = random.Random(seed)
    for _ in range(chance.randint(1, 4)):
        size = chance.choice([8, 100, PAGE])
        overwrite(path, chance.randrange(path.stat().st_size - size), chance.randbytes(size))


@pytest.mark.parametrize("seed", range(8))
async def test_whatever_is_overwritten_crashes_are_stored_again(path, seed):
    scramble(path, seed)
    async with open_store(path.parent) as store:
        for _ in range(3000):
            with suppress(StoreOutage):
                await put(store, crash("after"), generation=1)
                assert (await counts(store))["after"] == 1
                return
            await in_time(store, lambda: "damaged" not in str(store.health.problems()))
        pytest.fail(str(store.health.problems()))

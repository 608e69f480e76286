"""Which databases are opened, which are upgraded, and which are left alone."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from oopswatch.kernel import excerpt_of
from oopswatch.store import (
    Cursor,
    StoreError,
    decisions,
    default_state_folder,
)
from oopswatch.store.alerting import outbox
from oopswatch.store.db import database, schema
from oopswatch.store.direct import visiting
from oopswatch.store.queries import bugs
from tests.support.stores import all_bugs, counts, crash, open_store, put, rekeyed, rows

SCHEMA_1 = Path(__file__).with_name("schema-1.sql")


def run_script(folder, script):
    with closing(sqlite3.connect(folder / database.FILE_NAME)) as db:
        db.executescript(script)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


async def assert_refused_untouched(folder, message):
    before = contents(folder)
    with pytest.raises(StoreError, match=message):
        async with open_store(folder):
            pass
    assert contents(folder) == before


def add_migration(monkeypatch, script):
    scripts = (*schema.migrations(), script)
    monkeypatch.setattr(schema, "migrations", lambda: scripts)


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({"STATE_DIRECTORY": "/var/lib/a:/var/lib/b", "XDG_STATE_HOME": "/x"}, "/var/lib/a"),
        ({"XDG_STATE_HOME": "/x"}, "/x/oopswatch"),
        ({"XDG_STATE_HOME": "", "HOME": "/home/u"}, "/home/u/.local/state/oopswatch"),
    ],
)
def test_the_default_folder(monkeypatch, environment, expected):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    assert default_state_folder() == Path(expected)


async def test_a_new_store_is_private_and_in_wal_mode(tmp_path):
    folder = tmp_path / "deep" / "odd name?#%20"
    for _ in range(2):
        async with open_store(folder) as store:
            assert await rows(store, "PRAGMA journal_mode") == [("wal",)]
            assert await rows(store, "PRAGMA auto_vacuum") == [(2,)]
    assert folder.stat().st_mode & 0o777 == 0o700


async def test_every_table_without_a_rowid_starts_with_its_key(tmp_path):
    """Otherwise some releases of SQLite, such as 3.40, report a sound table as damaged."""
    async with open_store(tmp_path) as store:
        query = """
            SELECT tbl_name, columns.name FROM sqlite_master, pragma_table_info(tbl_name) AS columns
            WHERE sql LIKE '%WITHOUT ROWID' AND pk AND pk != cid + 1
        """
        assert await rows(store, query) == []


async def test_a_second_daemon_is_refused(tmp_path):
    async with open_store(tmp_path) as first:
        with pytest.raises(StoreError, match="another oopswatch is already using"):
            async with open_store(tmp_path):
                pass
        assert (await put(first, crash())).counted


async def test_a_newer_database_is_refused_untouched(tmp_path):
    async with open_store(tmp_path):
        pass
    run_script(tmp_path, "PRAGMA user_version = 999")
    await assert_refused_untouched(tmp_path, r"newer oopswatch \(schema 999")


async def test_an_old_sqlite_is_named_as_the_cause(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    await assert_refused_untouched(tmp_path, "needs SQLite 3.35 or later")


async def test_another_programs_database_is_refused_untouched(tmp_path):
    run_script(tmp_path, "CREATE TABLE recipes (name)")
    await assert_refused_untouched(tmp_path, "is not an oopswatch database")


async def test_a_file_in_place_of_the_folder_is_refused(tmp_path):
    (tmp_path / "state").touch()
    with pytest.raises(StoreError, match="state folder: Not a directory"):
        async with open_store(tmp_path / "state"):
            pass


async def test_a_migration_that_fails_is_rolled_back(tmp_path, monkeypatch):
    async with open_store(tmp_path) as store:
        await put(store, crash("a"))
    with monkeypatch.context() as patch:
        add_migration(patch, "DELETE FROM reports; UPDATE bugs SET count = 9; SELECT nonsense;")
        with pytest.raises(StoreError, match="nonsense"):
            async with open_store(tmp_path):
                pass
    async with open_store(tmp_path) as store:
        assert await counts(store) == {"a": 1}


async def test_a_command_upgrades_the_schema_but_not_under_a_running_daemon(tmp_path, monkeypatch):
    async with open_store(tmp_path):
        add_migration(monkeypatch, "CREATE TABLE later (x);")
        with pytest.raises(StoreError, match="already using"), visiting(tmp_path):
            pass
    with visiting(tmp_path) as db:
        assert db.execute("SELECT count(*) FROM later").fetchone()[0] == 0


async def test_a_command_can_write_beside_the_daemon(tmp_path):
    async with open_store(tmp_path) as store:
        bug = (await put(store, crash())).bug
        with visiting(tmp_path, write=True) as db:
            decisions.mute(db, 0, None, [bug.id])
        assert (await put(store, crash(), 1)).bug.state == "muted"


async def test_a_store_of_the_first_schema_opens_whole(tmp_path):
    """The dump stands for users' databases: add migrations, and never write it anew."""
    run_script(tmp_path, SCHEMA_1.read_text("utf-8"))
    async with open_store(tmp_path) as store:
        await rekeyed(store)
        assert await rows(store, "PRAGMA user_version") == [(len(schema.migrations()),)]
        assert await rows(store, "PRAGMA integrity_check") == [("ok",)]
        assert await rows(store, "PRAGMA foreign_key_check") == []
        found = await store.read(all_bugs)
        assert [(b.title, b.state, b.count, b.consoles, b.kernels, b.panicked) for b in found] == [
            ("out of memory", "resolved", 1, 1, (), False),
            ("KASAN: use-after-free Read in ring_pop", "open", 2, 2, ("6.8.0",), False),
            ("WARNING in txq_drain", "muted", 2, 2, ("6.1.0",), False),
            ("general protection fault in vport_get_caps", "open", 2, 2, ("6.1.8", "6.1.0"), True),
        ]

        match = await bugs.look_up(store, store.crash_id("vm1", 0, 0))
        assert (match.bug, match.crash.labels) == (found[-1], {"rack": "4"})
        assert match.crash.frames
        assert "general protection fault" in excerpt_of(match.crash).text
        assert await store.cursor("journal:") == Cursor(3, 4096, reached=4096)

        pending = await outbox.next_for(store, "pager")
        assert (pending.attempts, pending.alert.content["bug"]["id"]) == (1, found[-1].id)
        assert (await outbox.backlogs(store, "refused"))["chat"].alerts == 1

        assert not (await put(store, match.crash)).counted
        assert (await put(store, match.crash, generation=9)).before == found[-1]

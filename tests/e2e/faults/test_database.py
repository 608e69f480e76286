"""The database is locked, damaged, or was written by another release."""

import shutil
import sqlite3
from contextlib import closing

from tests.e2e.faults.peers import counts, health, listed, problems
from tests.support.intake import append, warning
from tests.support.logs import GPF_LOG, GPF_TITLE, ROOT
from tests.support.waiting import wait_until

OLD_TITLES = """
def _with_old_titles(step):
    from dataclasses import replace

    def retitled(*arguments):
        found = [(crash, f"{crash.title}, of old") for crash in step(*arguments)]
        return [replace(crash, title=title, keys=(title,)) for crash, title in found]

    return retitled

for _name in ("feed", "tick", "close"):
    setattr(Parser, _name, _with_old_titles(getattr(Parser, _name)))
"""


def connect(bench):
    return closing(sqlite3.connect(bench.state / "oopswatch.db", 30, isolation_level=None))


def test_a_lock_that_outlasts_a_restart(bench):
    with bench.running() as daemon, connect(bench) as other:
        bench.crash(daemon, "before")
        bench.assert_recovered(daemon)
        other.execute("BEGIN EXCLUSIVE")
        bench.crash(daemon, "locked")
        wait_until(lambda: "database is locked" in problems(daemon))
        assert daemon.stop() == 0
        with bench.running() as restarted:
            bench.crash(restarted, "still_locked")
            wait_until(lambda: "database is locked" in problems(restarted))
            other.execute("ROLLBACK")
            bench.assert_recovered(restarted)


def test_damage_under_a_running_daemon(bench):
    with bench.running() as daemon:
        bench.crash(daemon, "known")
        bench.assert_recovered(daemon)
        with connect(bench) as db:
            query = "SELECT rootpage FROM sqlite_master WHERE name = 'reports'"
            (page,) = db.execute(query).fetchone()
            wait_until(lambda: not db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0])
            with (bench.state / "oopswatch.db").open("r+b") as file:
                file.seek((page - 1) * 4096)
                file.write(b"a bad sector" * 300)
        bench.crash(daemon, "known")
        bench.crash(daemon, "unknown")
        bench.assert_recovered(daemon)
        [kept] = bench.state.glob("damaged-*/oopswatch.db")
        assert b"a bad sector" in kept.read_bytes()
        assert health(daemon)["notices"] == [f"a damaged database was set aside in {kept.parent}"]
        assert daemon.metric("oopswatch_damaged_databases") == 1
        shutil.rmtree(kept.parent)
        assert health(daemon)["notices"] == []
    with bench.running() as daemon:
        bench.crash(daemon, "known")
        bench.assert_recovered(daemon)


def test_a_database_of_which_nothing_is_left(bench):
    bench.state.mkdir()
    (bench.state / "oopswatch.db").write_bytes(b"\xa5" * 100_000)
    with bench.running() as daemon:
        bench.crash(daemon, "afresh")
        bench.assert_recovered(daemon)
    [kept] = bench.state.glob("damaged-*/oopswatch.db")
    assert kept.read_bytes() == b"\xa5" * 100_000


def test_a_store_of_the_first_schema_still_knows_its_bugs(bench):
    bench.state.mkdir()
    with connect(bench) as db:
        db.executescript((ROOT / "tests/store/schema-1.sql").read_text("utf-8"))
    append(bench.log, GPF_LOG.read_bytes() + warning("last"))
    with bench.running() as daemon:
        wait_until(bench.hook.announced)
        assert list(bench.hook.announced()) == ["WARNING in last"]
        assert (len(counts(daemon)), counts(daemon)[GPF_TITLE]) == (5, 3)


def test_a_release_with_better_titles_announces_no_known_bug(bench):
    append(bench.log, warning("f"))
    with bench.running(env=bench.altered("kernel/stream/parser.py", OLD_TITLES)) as daemon:
        wait_until(bench.hook.announced)
        [old] = listed(daemon, "bugs")
        daemon.stop()
    append(bench.log, warning("f") + warning("last"))
    with bench.running() as daemon:
        wait_until(lambda: "WARNING in last" in bench.hook.announced())
        assert list(bench.hook.announced()) == ["WARNING in f, of old", "WARNING in last"]
        bugs = {bug["id"]: (bug["title"], bug["count"]) for bug in listed(daemon, "bugs")}
        assert (len(bugs), bugs[old["id"]]) == (2, ("WARNING in f", 2))

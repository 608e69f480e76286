"""A state folder of each released build opens whole, and nothing in it is announced again.

released/write.py made the folders. Every console in them has a crash as its last text.
"""

import json
import re
import shutil
import sqlite3
from contextlib import closing, contextmanager

import pytest

from oopswatch.store import decisions, merging
from oopswatch.store.db import database
from oopswatch.store.db.paging import Window
from oopswatch.store.direct import visiting
from oopswatch.store.queries import breakdowns
from tests.store.damage import wreck_table
from tests.store.released.write import CONFIG, HERE, lay_out
from tests.support.cli import json_lines, oopswatch
from tests.support.daemon import running_daemon
from tests.support.inbox import webhook_inbox
from tests.support.intake import warning
from tests.support.stores import all_bugs, assert_counts_agree, counts, open_store
from tests.support.waiting import wait_until

DECIDED = ("count", "state", "note", "link", "fixed_in", "mutes")


def change(state, script):
    with closing(sqlite3.connect(state / database.FILE_NAME)) as db:
        db.executescript(script)


@pytest.fixture(params=["schema-5", "schema-7"])
def release(request):
    return HERE / request.param


@pytest.fixture
def listed(release):
    """The bugs, as the release listed them."""
    return json_lines((release / "bugs.jsonl").read_text())


@pytest.fixture
def state(release, tmp_path):
    lay_out(tmp_path)
    shutil.copytree(release / "spool", tmp_path / "state" / "spool")

    def with_new_inode(cursor):
        return f"{cursor[1]}{(tmp_path / cursor[2]).stat().st_ino}"

    dump = (release / "dump.sql").read_text()
    change(
        tmp_path / "state", re.sub(r"('direct \S+/(logs/\S+)',.*\[\[0, )\d+", with_new_inode, dump)
    )
    return tmp_path / "state"


def ask(state, *command):
    return json_lines(oopswatch(*command, "--state", state, "--format", "json").stdout)


@contextmanager
def watching(state):
    """The daemon, with the alerts that its two webhooks get."""
    change(state, "UPDATE outbox SET due_at = 0, attempted_at = 0")
    with webhook_inbox() as hook, webhook_inbox() as pager:
        config = state.with_name("oopswatch.toml")
        config.write_text(CONFIG.format(hook=hook.url, pager=pager.url))
        with running_daemon("--config", config, cwd=state.parent) as daemon:
            yield hook.alerts, pager.alerts
            assert daemon.stop() == 0


def test_every_bug_is_listed_as_before(state, listed):
    assert [{name: bug[name] for name in listed[0]} for bug in ask(state, "bugs")] == listed
    assert {bug["state"] for bug in listed} == {"open", "muted", "resolved"}
    assert len(ask(state, "crashes", "--limit", 100)) == sum(bug["count"] for bug in listed)
    for bug in listed:
        assert "Call Trace" in oopswatch(
            "show", bug["id"], "--report", "--state", state
        ).stdout or (bug["title"].startswith("kernel BUG"))
    with visiting(state) as db:
        assert_counts_agree(db)
        assert not db.execute("PRAGMA foreign_key_check").fetchall()


async def test_a_damaged_store_is_salvaged_although_its_upgrade_stops_half_way(state, listed):
    wreck_table(state / database.FILE_NAME, "cursors")
    async with open_store(state) as store:
        assert sum((await counts(store)).values()) == sum(bug["count"] for bug in listed)


async def test_what_sources_kept_among_the_cursors_is_their_state(state):
    async with open_store(state) as store:
        glob = await store.source_state("glob:/proc/self/cwd/logs/*.log")
        assert (glob.has_started, "ci-1.log" in json.loads(glob.text)["members"]) == (True, True)
        assert await store.source_state("unix:/proc/self/cwd/vm.sock") == (None, True)
        assert {key.split()[0] for key in await store.cursors()} == {"direct", "spool"}


def test_crashes_that_were_pruned_before_the_upgrade_stay_counted(state, listed):
    change(state, "PRAGMA foreign_keys = ON; DELETE FROM crashes WHERE seq % 2 OR panicked")
    with visiting(state, write=True) as db:
        ids = [bug["id"] for bug in listed]
        consoles = [breakdowns.breakdown(db, each, "consoles", Window()).items for each in ids]
        decisions.undo(db, 0, None, merging.merge(db, 0, None, ids).action)
        assert [
            breakdowns.breakdown(db, each, "consoles", Window()).items for each in ids
        ] == consoles
        assert [(bug.count, bug.panicked) for bug in all_bugs(db)] == [
            (bug["count"], bug["panicked"]) for bug in listed
        ]


@pytest.mark.parametrize("release", [HERE / "schema-7"], ids=["schema-7"])
class TestOldDecisions:
    def test_merged_bugs_come_apart_with_their_own_notes_and_links(self, state, listed):
        [merged] = [bug for bug in listed if "alpha" in bug["title"]]
        parts = ask(state, "split", merged["id"])
        assert [(bug["title"], bug["count"], bug["note"], bug["link"]) for bug in parts] == [
            ("WARNING in alpha_open", 1, "About alpha", None),
            ("WARNING in beta_open", 1, "About beta", "https://example.org/beta"),
            ("WARNING in gamma_open", 1, "About gamma", None),
        ]

    def test_they_can_be_undone(self, state):
        with visiting(state, write=True) as db:
            query = "SELECT DISTINCT action FROM changes WHERE before NOT NULL ORDER BY 1 DESC"
            for (action,) in db.execute(query).fetchall():
                decisions.undo(db, 0, None, action)
            assert_counts_agree(db)
            opens = [bug for bug in all_bugs(db) if bug.title.endswith("_open")]
            assert [(bug.count, bug.note) for bug in opens] == [(1, None)] * 5
            assert {bug.state for bug in all_bugs(db)} == {"open"}


def test_the_daemon_resumes_and_sends_only_what_was_waiting_or_is_new(state, listed):
    logs = state.with_name("logs")
    with watching(state) as (hook, pager):
        # Every console's last crash is read again, and then ended by the next report.
        for number, log in enumerate(logs.iterdir()):
            with log.open("ab") as console:
                console.write(b"\n" + warning(f"new_in_{number}"))
        new = len(list(logs.iterdir()))
        wait_until(lambda: len(hook) >= new and len(pager) >= 2)
    assert [alert["bug"]["title"][:17] for alert in hook] == ["WARNING in new_in"] * new
    assert [alert["bug"]["kind"] for alert in pager] == ["kasan"] * 2
    after = {bug["id"]: bug for bug in ask(state, "bugs")}
    assert len(after) == len(listed) + new
    for bug in listed:
        kept = [name for name in DECIDED if name in bug]
        assert [after[bug["id"]][name] for name in kept] == [bug[name] for name in kept]

"""A state folder of the release with schema 5 opens whole, and nothing in it is announced again.

That daemon watched `logs/*.log` and a socket, through /proc/self/cwd so that the folder can move.
"""

import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from oopswatch.store import triage
from oopswatch.store.db import database
from oopswatch.store.db.paging import Window
from oopswatch.store.queries import breakdowns, search, stats
from tests.support.cli import json_lines, oopswatch
from tests.support.daemon import running_daemon
from tests.support.inbox import webhook_inbox
from tests.support.intake import warning
from tests.support.stores import all_bugs, assert_counts_agree
from tests.support.waiting import wait_until

FIXTURE = Path(__file__).with_name("schema-5")
LISTED = json_lines((FIXTURE / "bugs.jsonl").read_text())
CONFIG = """
state = "state"
[[source]]
name = "logs"
source = "/proc/self/cwd/logs/*.log"
from_start = true
labels = {{ pool = "ci" }}
[[source]]
name = "vm"
source = "unix:/proc/self/cwd/vm.sock"
[[webhook]]
name = "hook"
url = "{hook}"
[[webhook]]
name = "pager"
url = "{pager}"
kinds = ["kasan"]
"""


def change(state, script):
    with closing(sqlite3.connect(state / database.FILE_NAME)) as db:
        db.executescript(script)


@pytest.fixture
def state(tmp_path):
    shutil.copytree(FIXTURE, tmp_path, dirs_exist_ok=True)

    def with_new_inode(cursor):
        return f"{cursor[1]}{(tmp_path / cursor[2]).stat().st_ino}"

    dump = (FIXTURE / "dump.sql").read_text()
    change(
        tmp_path / "state", re.sub(r"('direct \S+/(logs/\S+)',.*\[\[0, )\d+", with_new_inode, dump)
    )
    return tmp_path / "state"


def test_every_bug_is_listed_as_before(state):
    listed = json_lines(oopswatch("bugs", "--state", state, "--format", "json").stdout)
    assert [{name: bug[name] for name in LISTED[0]} for bug in listed] == LISTED
    assert {bug["state"] for bug in listed} == {"open", "muted", "resolved"}
    with database.visiting(state) as db:
        assert_counts_agree(db)
        assert not db.execute("PRAGMA foreign_key_check").fetchall()
        assert [(rate.name, rate.crashes, rate.rate) for rate in stats.rates(db, "label:pool")] == [
            ("ci", 8, None),
            (None, 2, None),
        ]


def test_crashes_that_were_pruned_before_the_upgrade_stay_counted(state):
    change(state, "PRAGMA foreign_keys = ON; DELETE FROM crashes WHERE seq % 2 OR panicked")
    with database.visiting(state, write=True) as db:
        ids = [bug["id"] for bug in LISTED]
        consoles = [breakdowns.consoles(db, each, Window()).items for each in ids]
        triage.undo(db, triage.merge(db, ids, now=0).action, now=0)
        assert [breakdowns.consoles(db, each, Window()).items for each in ids] == consoles
        assert [(bug.count, bug.panicked) for bug in all_bugs(db)] == [
            (bug["count"], bug["panicked"]) for bug in LISTED
        ]
        within = search.counts_within(db, ids, search.Filter(kernel="6.1.195"))
        assert [within[bug["id"]].crashes for bug in LISTED] == [bug["count"] for bug in LISTED]


def test_the_daemon_resumes_and_sends_only_what_was_waiting_or_is_new(state):
    change(state, "UPDATE outbox SET due_at = 0, attempted_at = 0")
    logs = state.with_name("logs")
    with webhook_inbox() as hook, webhook_inbox() as pager:
        config = state.with_name("oopswatch.toml")
        config.write_text(CONFIG.format(hook=hook.url, pager=pager.url))
        with running_daemon("--config", config, cwd=state.parent) as daemon:
            repeat = (logs / "fuzz-1.log").read_bytes() + warning("something_new")
            (logs / "later.log").write_bytes(repeat)
            wait_until(lambda: hook.alerts and len(pager.alerts) >= 2)
            assert daemon.stop() == 0
    assert [alert["bug"]["title"] for alert in hook.alerts] == ["WARNING in something_new"]
    assert len(pager.alerts) == 2
    with database.visiting(state) as db:
        after = {bug.id: bug for bug in all_bugs(db)}
        assert sum(bug.count for bug in after.values()) == sum(bug["count"] for bug in LISTED) + 3
        assert [after[bug["id"]].state for bug in LISTED] == [bug["state"] for bug in LISTED]

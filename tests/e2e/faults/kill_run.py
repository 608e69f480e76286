"""Kills the daemon at seeded moments while crashes stream in, then audits its counts and alerts.

Each crash names a kernel release of its own, so the audit can tell every one apart.
"""

import json
import random
import re
import signal
import subprocess
import threading
import time
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from oopswatch.kernel.limits import QUIET_WITHOUT_END_S
from tests.e2e.faults.peers import Guest, accept, listed, toml_table, webhook
from tests.e2e.rig.journal import JournalWriter
from tests.support.daemon import running_daemon
from tests.support.intake import CHATTER, append, warning
from tests.support.waiting import wait_until

LONGEST_LIFE_S = 1.2
"""After it is ready. Several times what it takes to spool, store and deliver a crash."""

STEP_S = 0.04
EARLY_KILLS = 0.15
NEW_BUGS = 0.1
PANICS = 0.2
ROTATIONS = 0.01
SETTLE_S = 300

_OOPS = """\
general protection fault, probably for non-canonical address 0xdead000000000100: 0000 [#1] SMP
CPU: 0 PID: 34 Comm: busybox Not tainted 6.1.0 #1
RIP: 0010:{function}+0x19/0x40
Call Trace:
 <TASK>
 lab_write+0x30f/0x38c
 vfs_write+0x225/0xa70
 </TASK>
---[ end trace 0000000000000000 ]---
Kernel panic - not syncing: Fatal exception
---[ end Kernel panic - not syncing: Fatal exception ]---
"""


class Script:
    """An endless console: warnings, and oopses that a panic revises, with chatter between."""

    def __init__(self, name, seed):
        self.name = name
        self.reports = {}
        """The text of each crash so far, by its kernel release."""
        self._random = random.Random(f"{seed} {name}")
        self._serials, self._bugs, self._unsent = count(), 1, b""

    def some(self):
        """The next bytes, cut anywhere."""
        size = self._random.randint(1, 600)
        while len(self._unsent) < size:
            self._unsent += self._crash() + CHATTER * self._random.randrange(20)
        data, self._unsent = self._unsent[:size], self._unsent[size:]
        return data

    def rest(self):
        return self._unsent

    def _crash(self):
        is_new = self._random.random() < NEW_BUGS
        self._bugs += is_new
        function = f"{self.name}_{self._bugs - 1 if is_new else self._random.randrange(self._bugs)}"
        if self._random.random() < PANICS:
            text = _OOPS.format(function=f"{function}_oops").encode()
        else:
            text = warning(f"{function}_warn")
        release = f"6.1.0-{next(self._serials)}-{self.name}"
        self.reports[release] = text.replace(b"6.1.0", release.encode())
        return self.reports[release]


class Consoles:
    """A file that is rotated now and then, a journal and a socket."""

    def __init__(self, folder, seed):
        self._random = random.Random(f"{seed} rotation")
        self._log, self._journal = folder / "console.log", folder / "journal"
        self._log.touch()
        self._journal.mkdir()
        self._writer, self._unfinished_line, self._rotations = JournalWriter(), b"", count(1)
        self.guest = Guest(folder / "serial.sock")
        self.scripts = [Script(name, seed) for name in ("file", "journal", "socket")]
        self.sources = [str(self._log), f"journal:{self._journal}", self.guest.source]

    def write(self, take=Script.some):
        for_file, for_journal, for_socket = map(take, self.scripts)
        if self._random.random() < ROTATIONS:
            self._log.rename(f"{self._log}.{next(self._rotations)}")
        append(self._log, for_file)
        *lines, self._unfinished_line = (self._unfinished_line + for_journal).split(b"\n")
        if lines:
            self._writer.append(self._journal / "db1.journal", lines)
        self.guest.write(for_socket)

    def close(self):
        self.guest.close()


@dataclass
class Audit:
    due: Counter = field(default_factory=Counter)
    """By console, the crashes that could be read again or were spooled whole."""
    unspooled: int = 0
    """Crashes on the socket of which some or all went by while no daemon was spooling."""
    bugs: int = 0
    redeliveries: int = 0
    faults: list = field(default_factory=list)
    """Every broken promise."""


def kill_run(command, folder, kills, seed, on_kill=lambda number: None):
    chance, slowness = random.Random(seed), random.Random(f"{seed} webhook")
    with webhook() as hook, closing(Consoles(folder, seed)) as consoles:
        # A slow answer, so that kills also fall between sending an alert and recording that.
        hook.answer = lambda request: (time.sleep(slowness.uniform(0, 0.1)), accept(request))
        config = _configure(folder, consoles, hook)
        with running_daemon("--config", config, command=command) as daemon:
            # Before its first cursor, a daemon cannot know of a file that is rotated away.
            append(folder / "console.log", CHATTER)
            wait_until(lambda: daemon.metric("oopswatch_read_bytes_total"))
            daemon.stop()
        start_s = 1.0
        for number in range(1, kills + 1):
            for _ in range(chance.randrange(4)):
                consoles.write()
            early_s = chance.random() * start_s if chance.random() < EARLY_KILLS else None
            life_s = chance.uniform(0, LONGEST_LIFE_S)
            start_s = _run_and_kill(command, config, consoles, early_s, life_s) or start_s
            on_kill(number)
        with running_daemon("--config", config, command=command) as daemon:
            wait_until(consoles.guest.is_connected)
            consoles.write(Script.rest)
            return _settled_audit(daemon, consoles, hook, folder / "state" / "spool")


def _configure(folder, consoles, hook):
    tables = [toml_table("source", source=each, from_start=True) for each in consoles.sources]
    # The audit reads the whole spool.
    spool = "[spool]\nmax_bytes_per_console = 1_000_000_000\n"
    config = folder / "oopswatch.toml"
    config.write_text("".join([f'state = "{folder}/state"\n', *tables, hook.table(), spool]))
    return config


def _run_and_kill(command, config, consoles, early_s, life_s):
    """Kill it `early_s` into its start, else `life_s` after. Returns how long a start took."""
    log, began, start_s = config.with_name("daemon.log"), time.monotonic(), None
    watch = [*command, "watch", "--listen", "127.0.0.1:0", "--config", config]
    with log.open("wb") as stderr, subprocess.Popen(watch, stderr=stderr) as process:
        try:
            if early_s is None:
                wait_until(lambda: b'"watching"' in log.read_bytes() or process.poll(), SETTLE_S)
                start_s = time.monotonic() - began
            threading.Timer(life_s if early_s is None else early_s, process.kill).start()
            while process.poll() is None:
                consoles.write()
                time.sleep(STEP_S)
        finally:
            process.kill()
    assert process.returncode == -signal.SIGKILL, log.read_text()
    return start_s


def _settled_audit(daemon, consoles, hook, spools):
    """The audit, once every console has been read to its end and every alert has gone out."""
    last = warning("last_crash")  # Whatever was read twice is counted before this is.
    consoles.write(lambda script: CHATTER + last)
    wait_until(lambda: _times_seen(daemon, "WARNING in last_crash") >= 3, SETTLE_S)
    time.sleep(2 * QUIET_WITHOUT_END_S)  # A report that a kill cut off is emitted even later.
    wait_until(lambda: not daemon.metric("oopswatch_outbox_pending"), SETTLE_S)
    segments = sorted(spools.glob("*serial.sock*/*.log"))
    return _audit(daemon, consoles.scripts, hook, b"".join(map(Path.read_bytes, segments)))


def _times_seen(daemon, title):
    time.sleep(0.2)
    return sum(bug["count"] for bug in listed(daemon, "bugs") if bug["title"] == title)


def _audit(daemon, scripts, hook, spooled):
    bugs = list(listed(daemon, "bugs"))
    crashes = [each for bug in bugs for each in listed(daemon, f"bugs/{bug['id']}/crashes")]
    seen = Counter(_release(daemon, crash, spooled) for crash in crashes)
    audit = Audit(bugs=len(bugs))
    for script in scripts:
        for release, text in script.reports.items():
            is_due = script.name != "socket" or text in spooled
            audit.due[script.name] += is_due
            audit.unspooled += not is_due
            if seen[release] > 1 or seen[release] < is_due:
                audit.faults.append(f"{release} was counted {seen[release]} times")
    strays = [each for each in crashes if not each["kernel"] and "unix:" not in each["source"]]
    audit.faults += [f"{each['source']} never had {each['title']!r}" for each in strays]
    if (total := sum(bug["count"] for bug in bugs)) != len(crashes):
        audit.faults.append(f"the bugs count {total} crashes, but list {len(crashes)}")
    announced = {bug["id"]: [] for bug in bugs}
    for alert in hook.requests:
        if alert["event"] == "bug.new":
            announced.setdefault(alert["bug"]["id"], []).append(alert["id"])
    for bug, ids in announced.items():
        audit.redeliveries += len(ids) - len(set(ids))
        if len(set(ids)) != 1:
            audit.faults.append(f"bug {bug} was announced under {len(set(ids))} ids")
    twice = [title for title, ids in hook.announced().items() if len(ids) > 1]
    audit.faults += [f"{title!r} was announced as two bugs" for title in twice]
    return audit


def _release(daemon, crash, spooled):
    """On the socket, by its place: a report that a kill cut off may take the next one's lines."""
    if "unix:" not in crash["source"]:
        return crash["kernel"]
    offset = json.loads(daemon.get(f"/api/v1/crashes/{crash['id']}"))["crash"]["offset"]
    found = re.compile(rb".*\nCPU: .* (\S+-socket) #1\n").match(spooled, offset)
    return found and found[1].decode()

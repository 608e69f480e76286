"""Have a released build write a state folder, as a fixture for tests/store/test_upgrade.py.

python -m tests.store.released.write PATH/TO/oopswatch tests/store/released/schema-N

The daemon reads through /proc/self/cwd, so that the folder can move.
"""

import json
import shutil
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.daemon import running_daemon
from tests.support.inbox import webhook_inbox
from tests.support.logs import DATA

HERE = Path(__file__).parent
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
storm_alerts = 0
[[webhook]]
name = "pager"
url = "{pager}"
kinds = ["kasan"]
"""
LAB_LOGS = {
    "ci-1.log": ["smp-00-gpf", "smp-04-warn", "smp-02-divide"],
    "ci-2.log": ["smp-40-gpf", "smp-06-uaf"],
    "ci-3.log": ["smp-08-shift", "smp-09-sleep", "smp-05-warnmsg"],
}
SETTLE_S = 8


def lab(*names):
    return b"".join((DATA / "lab-chatter" / f"{name}+chatter.log").read_bytes() for name in names)


def lay_out(folder):
    """The consoles' logs. Each ends with a crash."""
    shutil.copytree(HERE / "logs", folder / "logs")
    for name, parts in LAB_LOGS.items():
        (folder / "logs" / name).write_bytes(lab(*parts))


def decide(run):
    """One decision of each kind that the build has. What it lacks is refused."""
    listed = run("bugs", "--format", "json")

    def bug(words):
        return next(each["id"] for each in listed if words in each["title"])

    run("resolve", bug("ring_wait"))
    for each in listed:
        if each["title"].startswith("kernel BUG") and each["id"] != bug("ring_wait"):
            run("mute", each["id"])
    run("mute", bug("divide"))
    run("mute", bug("KASAN"), "--label", "pool=prod")
    run("resolve", bug("clk_core_disable"), "--fixed-in", "6.9")
    run("reopen", bug("clk_core_disable"))
    run("resolve", bug("sleeping"), "--fixed-in", "6.2")
    for name in ("alpha", "beta", "gamma"):
        run("note", bug(name), f"About {name}")
    run("link", bug("beta"), "https://example.org/beta")
    run("merge", bug("beta"), bug("gamma"))
    run("merge", bug("alpha"), bug("beta"))
    run("retitle", bug("UBSAN"), "The shift")
    run("merge", bug("delta"), bug("epsilon"))
    run("split", bug("delta"))
    run("delete", bug("zeta_open"))
    run("mute", bug("protection fault"))
    run("undo")


def main(command, target):
    with TemporaryDirectory() as scratch, webhook_inbox() as hook:
        folder = Path(scratch)

        def run(*arguments):
            line = [command, *arguments, "--state", "state"]
            done = subprocess.run(line, cwd=folder, stdout=subprocess.PIPE, text=True, check=False)
            return list(map(json.loads, done.stdout.splitlines())) if "json" in arguments else None

        lay_out(folder)
        config = folder / "oopswatch.toml"
        failing = hook.url.replace("http:", "https:")  # So that its alerts stay waiting.
        config.write_text(CONFIG.format(hook=hook.url, pager=failing))
        with (
            socket.create_server(str(folder / "vm.sock"), family=socket.AF_UNIX) as server,
            running_daemon("--config", config, command=[command], cwd=folder) as daemon,
            server.accept()[0] as guest,
        ):
            guest.sendall(lab("smp-44-warn", "smp-07-oob"))
            time.sleep(SETTLE_S)
            daemon.stop()
        decide(run)
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(folder / "state" / "spool", target / "spool")
        listed = run("bugs", "--format", "json")
        (target / "bugs.jsonl").write_text("".join(f"{json.dumps(bug)}\n" for bug in listed))
        with closing(sqlite3.connect(folder / "state" / "oopswatch.db")) as db:
            pragmas = [
                f"PRAGMA {name} = {db.execute(f'PRAGMA {name}').fetchone()[0]};"
                for name in ("application_id", "user_version")
            ]
            (target / "dump.sql").write_text("\n".join([*db.iterdump(), *pragmas, ""]))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))

"""From a real kernel's serial port to one clean alert."""

import re

from tests.e2e.rig.cache import run
from tests.e2e.rig.initramfs import build_initramfs
from tests.e2e.rig.qemu import boot
from tests.support.cli import json_lines
from tests.support.daemon import running_daemon, spooled
from tests.support.inbox import webhook_inbox
from tests.support.waiting import wait_until

CHATTER = "oopslab: chatter"


def test_a_tangled_oops_is_announced_once(kernel, oopslab, installed, tmp_path):
    socket, state = tmp_path / "tty", tmp_path / "state"

    def crash_guest(parameters=""):
        initramfs = build_initramfs(
            tmp_path / "initramfs", f"insmod /oopslab.ko {parameters}", [oopslab]
        )
        boot(kernel, initramfs, serial=f"unix:{socket},server=on,wait=on")

    def counts():
        bugs = json_lines(run(installed, "bugs", "--state", state, "--format", "json"))
        return {bug["kind"]: bug["count"] for bug in bugs}

    with webhook_inbox() as inbox:
        arguments = (f"unix:{socket}", "--state", state, "--webhook", inbox.url)
        with running_daemon(*arguments, command=[installed], cwd=tmp_path) as daemon:
            crash_guest()
            [alert] = wait_until(lambda: inbox.alerts)
            # Not QEMU's `logfile=`, which repeats a byte whenever the socket is full.
            assert_is_the_clean_oops(alert, kernel, spooled(state).decode(errors="replace"))
            kind = alert["crash"]["kind"]
            assert daemon.metric("oopswatch_crashes_total", kind=kind, severity="error") == 1

            crash_guest()
            wait_until(lambda: daemon.metric("oopswatch_crashes_total") == 2)
            assert counts() == {kind: 2}
            assert daemon.stop() == 0

        # A different bug comes last: any repeat would have been sent before its alert.
        with running_daemon(*arguments, command=[installed], cwd=tmp_path):
            crash_guest("warn=1")
            wait_until(lambda: len(inbox.alerts) > 1)
    functions = [alert["crash"]["function"] for alert in inbox.alerts]
    assert functions == ["oopslab_read_port", "oopslab_check_port"]
    assert counts() == {kind: 2, "warning": 1}


def assert_is_the_clean_oops(alert, kernel, console):
    crash = alert["crash"]
    assert alert["event"] == "bug.new"
    assert crash["title"].endswith("NULL pointer dereference in oopslab_read_port")
    assert (crash["cpu"], crash["comm"], crash["kernel"]) == (0, "oopslab-crasher", kernel.release)
    assert (crash["complete"], crash["ambiguous"]) == (True, False)
    stack = [frame["function"] for frame in crash["frames"] if frame["reliable"]]
    assert stack[-3:] == ["oopslab_crasher", "kthread", "ret_from_fork"]

    printed = re.search(r"BUG: kernel NULL.*?end trace", console, re.DOTALL)[0]
    assert CHATTER in printed
    assert CHATTER not in crash["report"]
    for line in printed.splitlines():
        assert CHATTER in line or re.sub(r"^\[.*?\]", "", line).strip() in crash["report"]


def test_the_module_has_debug_information(oopslab):
    assert ".debug_line" in run("readelf", "--section-headers", oopslab)

"""`kmsg:` and `pstore:`, read by a daemon in a guest whose kernel warns, floods and dies."""

import pytest

from tests.e2e.rig.machine import LOAD_RAMOOPS
from tests.support.cli import json_lines

# As machines of their own, so that a crash is counted for each source that has it.
CONFIG = """
log.format = "json"

[[source]]
source = "kmsg:"
machine = "live"

[[source]]
source = "pstore:"
machine = "dead"
"""

HOLD_DAEMON_AND_FLOOD = """
dmesg --console-off
echo on > /proc/sys/kernel/printk_devkmsg
kill -STOP $(cat /run/daemon.pid)
line=$(printf %0900d 0)
for each in $(seq 1000); do echo $line; done > /dev/kmsg
"""

OPEN_AS_NOBODY = """
setpriv --reuid=nobody /opt/oopswatch/bin/python -c \
    'from oopswatch.sources import kmsg; kmsg.open_device(kmsg.DEVICE)'
"""


@pytest.fixture
def guest(machine):
    machine.run(f"echo '{CONFIG}' > /config.toml")
    return machine


def start_daemon(guest):
    watch = "/opt/oopswatch/bin/oopswatch watch --config /config.toml --state /state"
    guest.run(f"touch /log {LOAD_RAMOOPS} {watch} >> /log 2>&1 & echo $! > /run/daemon.pid")


def await_log(guest, pattern, count=1):
    enough = f"[ $(grep -c '{pattern}' /log) -ge {count} ]"
    guest.run(f"for try in $(seq 180); do {enough} && exit; sleep 2; done; cat /log; false")


def test_each_crash_is_told_once_through_a_flood_and_a_panic(guest):
    start_daemon(guest)
    assert "CAP_SYSLOG" in guest.attempt(OPEN_AS_NOBODY)[1]
    await_log(guest, "source up", 2)
    guest.run(f"{HOLD_DAEMON_AND_FLOOD} kill -CONT $(cat /run/daemon.pid)")
    await_log(guest, "kmsg_overrun")
    guest.run("insmod /oopslab.ko warn=1")
    await_log(guest, "new bug")

    # pstore alone gets this oops, and not the warning. The shell answers after the reboot.
    guest.run(f"{HOLD_DAEMON_AND_FLOOD} sync")
    guest.run("echo 1 > /proc/sys/kernel/panic_on_oops; rmmod oopslab; insmod /oopslab.ko")
    guest.run("insmod /oopslab.ko warn=1; rmmod oopslab")
    start_daemon(guest)
    await_log(guest, " bug", 3)

    guest.run("/lib/systemd/systemd-pstore; ls /var/lib/systemd/pstore/dmesg-ramoops-0; sleep 6")
    bugs = json_lines(guest.run("/opt/oopswatch/bin/oopswatch bugs --state /state --format json"))
    told = {(bug["title"].split()[-1], bug["count"], bug["panicked"]) for bug in bugs}
    assert told == {("oopslab_check_port", 2, False), ("oopslab_read_port", 1, True)}
    log = json_lines(guest.run("cat /log"))
    consoles = [record["console"] for record in log if record["event"].endswith(" bug")]
    assert sorted(consoles) == ["kmsg:", "kmsg:", "pstore:"]

"""The unit under a real systemd, installed by the commands in the manual."""

import pytest

from tests.e2e.rig.cache import run
from tests.e2e.rig.machine import HOST_ADDRESS
from tests.e2e.rig.qemu import BOOT_TIMEOUT_S
from tests.support.cli import json_lines
from tests.support.inbox import webhook_inbox
from tests.support.logs import GPF_LOG, ROOT
from tests.support.manual import example
from tests.support.waiting import wait_until

UNIT = ROOT / "systemd" / "oopswatch.service"
CONFIG = "/etc/oopswatch/oopswatch.toml"
MORE_SOURCES = ("kmsg:", "serial:/dev/ttyS2", "exec:sleep infinity")
WATCHDOG_S = 30  # Short, yet long enough for an emulated machine on a busy host.


def test_the_unit_is_hardened():
    assert "exposure level" in run(
        "systemd-analyze", "security", "--offline=true", "--threshold=30", UNIT
    )


@pytest.fixture
def guest(machine):
    return Guest(machine)


class Guest:
    def __init__(self, machine):
        self.machine = machine
        self.run, self.await_log = machine.run, machine.await_log

    def service(self, name):
        return self.run(f"systemctl show --value --property {name} oopswatch")

    def counts(self):
        bugs = json_lines(self.run("oopswatch bugs --state /var/lib/oopswatch --format json"))
        return {bug["kind"]: bug["count"] for bug in bugs}

    def add_sources(self, *sources):
        tables = "".join(f'[[source]]\nsource = "{source}"\n' for source in sources)
        self.run(f"echo '{tables}' >> {CONFIG}")


def test_a_warning_is_announced_once_through_reload_watchdog_and_reboot(guest):
    with webhook_inbox() as inbox:

        def await_alerts(*kinds):
            wait_until(lambda: len(inbox.alerts) >= len(kinds), BOOT_TIMEOUT_S)
            assert tuple(alert["crash"]["kind"] for alert in inbox.alerts) == kinds

        start(guest, inbox.url.replace("127.0.0.1", HOST_ADDRESS))
        guest.run("insmod /oopslab.ko warn=1")
        await_alerts("warning")
        assert inbox.alerts[0]["crash"]["function"] == "oopslab_check_port"

        reload_with_more_sources(guest)
        refuse_a_bad_reload(guest)
        guest.machine.spare_port.sendall(GPF_LOG.read_bytes())
        await_alerts("warning", "gpf")

        hang_until_restarted(guest)
        guest.machine.reboot()
        guest.await_log("source up", "kmsg:")
        # A different bug comes last: any repeat would have been sent before its alert.
        guest.run("insmod /oopslab.ko")
        wait_until(lambda: len(inbox.alerts) > 2, BOOT_TIMEOUT_S)
        oops = inbox.alerts[-1]["crash"]
        assert oops["function"] == "oopslab_read_port"
        await_alerts("warning", "gpf", oops["kind"])

    # The journal and kmsg both saw the last one.
    assert guest.counts() == {"warning": 1, "gpf": 1, oops["kind"]: 1}
    assert HOST_ADDRESS not in guest.run("journalctl -u oopswatch")
    guest.run("systemctl stop oopswatch")
    assert guest.service("Result") == "success"


def start(guest, webhook_url):
    drop_ins = "/run/systemd/system/oopswatch.service.d"
    guest.run(f"mkdir {drop_ins}; echo '[Service]\nWatchdogSec={WATCHDOG_S}' > {drop_ins}/w.conf")
    guest.run("cd /clone\n" + example("install.md", "Start", "sh").replace("--now", ""))
    commands = example("servers.md", "Get a first alert", "sh").partition("oopswatch test")[0]
    assert "https://example.org/hook" in commands
    guest.run(commands.replace("https://example.org/hook", webhook_url))
    assert guest.service("StatusText").endswith("http://127.0.0.1:9797")
    assert "oopswatch.service:" not in guest.run("journalctl -b -p warning")  # A misspelt key.
    guest.await_log("source up", "host:")


def reload_with_more_sources(guest):
    processes = "cat /sys/fs/cgroup/system.slice/oopswatch.service/cgroup.procs"
    daemon_and_journalctl = set(guest.run(processes).split())
    guest.add_sources(*MORE_SOURCES)
    guest.run("systemctl reload oopswatch")
    for source in MORE_SOURCES:
        guest.await_log("source up", source)
    assert daemon_and_journalctl < set(guest.run(processes).split())


def refuse_a_bad_reload(guest):
    daemon = guest.service("MainPID")
    guest.run(f"cp {CONFIG} /good.toml; echo 'lables = 1' >> {CONFIG}")
    status, _ = guest.machine.attempt("systemctl reload oopswatch")
    assert status != 0
    guest.await_log("did you mean")
    assert (guest.service("ActiveState"), guest.service("MainPID")) == ("active", daemon)
    guest.run(f"cp /good.toml {CONFIG}")


def hang_until_restarted(guest):
    """Also tries pstore, since the drop-in that it needs takes the same restart."""
    guest.add_sources("pstore:")
    read_all = example("install.md", "Files that only root can read", "sh")
    guest.run(read_all.replace("systemctl restart oopswatch", ""))
    daemon, fed_at = guest.service("MainPID"), guest.service("WatchdogTimestampMonotonic")
    wait_until(lambda: guest.service("WatchdogTimestampMonotonic") != fed_at, BOOT_TIMEOUT_S, 2)
    assert guest.service("NRestarts") == "0"

    guest.run(f"kill -STOP {daemon}")
    guest.await_log("Watchdog timeout")
    guest.await_log("source up", "pstore:")
    assert guest.service("MainPID") not in ("0", daemon)

"""The Debian package, and its `host:` source in a guest that panics and loses power."""

from tests.e2e.rig.cache import run
from tests.e2e.rig.machine import HOST_ADDRESS, LOAD_RAMOOPS
from tests.e2e.rig.qemu import BOOT_TIMEOUT_S
from tests.e2e.rig.rootfs import copy_debian, run_inside
from tests.support.cli import json_lines
from tests.support.inbox import webhook_inbox
from tests.support.logs import GPF_LOG
from tests.support.manual import example
from tests.support.waiting import wait_until

REMOVE_THE_CLONE_S_SERVICE = """
rm /etc/systemd/system/oopswatch.service /usr/local/bin/oopswatch
userdel oopswatch
"""
RAMOOPS_AT_BOOT = f"""
cat > /rig/ramoops <<'END'
{LOAD_RAMOOPS}
END
cat > /etc/systemd/system/ramoops.service <<'END'
[Unit]
DefaultDependencies=no
Before=systemd-pstore.service sysinit.target
[Service]
Type=oneshot
ExecStart=/bin/sh /rig/ramoops
[Install]
WantedBy=sysinit.target
END
systemctl enable --now ramoops
"""
# Held, so that the daemon learns of the oops only from pstore, as it does on real hardware.
PANIC = """
systemctl kill --signal STOP oopswatch systemd-journald
sync
echo 1 > /proc/sys/kernel/panic_on_oops
insmod /oopslab.ko
"""


def test_lintian_finds_no_error(package):
    run("lintian", "--allow-root", "--fail-on", "error", package)


def test_an_upgrade_and_a_removal_keep_what_is_the_user_s(package, tmp_path):
    root = copy_debian(tmp_path / "root")
    run("cp", package, GPF_LOG, root)
    run_inside(
        root,
        f"""
        apt-get install -y /{package.name}
        oopswatch import --state /var/lib/oopswatch /{GPF_LOG.name}
        echo '# mine' >> /etc/oopswatch/oopswatch.toml
        systemctl disable oopswatch
        dpkg --install /{package.name}
        grep mine /etc/oopswatch/oopswatch.toml
        test "$(systemctl is-enabled oopswatch)" = disabled
        oopswatch bugs | grep 'general protection fault'
        apt-get remove -y oopswatch
        test ! -e /usr/lib/oopswatch
        """,
    )
    assert list((root / "var/lib/oopswatch").glob("*.db"))


def test_a_panic_and_a_power_cut_are_each_told_once_and_a_reboot_is_not(machine):
    def kinds():
        return [alert["crash"]["kind"] for alert in inbox.alerts]

    def await_alerts(count):
        wait_until(lambda: len(inbox.alerts) >= count, BOOT_TIMEOUT_S)
        machine.await_log("source up", "host:")
        return inbox.alerts[count - 1]["crash"]

    machine.run(f"{REMOVE_THE_CLONE_S_SERVICE} apt-get install -y /oopswatch_*.deb")
    machine.await_log("source up", "host:")
    machine.await_log("set up kdump")
    assert "oopswatch.service:" not in machine.run("journalctl -b -p warning")
    assert "find:" not in machine.run("journalctl -u oopswatch")

    with webhook_inbox() as inbox:
        url = inbox.url.replace("127.0.0.1", HOST_ADDRESS)
        commands = example("servers.md", "Get a first alert", "sh").partition("oopswatch test")[0]
        machine.run(RAMOOPS_AT_BOOT + commands.replace("https://example.org/hook", url))
        machine.run(PANIC)
        panic = await_alerts(1)
        assert panic["panicked"]
        assert panic["function"] == "oopslab_read_port"
        assert "oopslab_crasher" in [frame["function"] for frame in panic["frames"]]

        machine.reboot()
        machine.await_log("source up", "host:")
        machine.run("echo 'last words' > /dev/kmsg; sleep 5; journalctl --sync; sync")
        machine.cut_power()
        assert "last words" in await_alerts(2)["report"]

        # A different bug comes last: any repeat would have been sent before its alert.
        machine.run("insmod /oopslab.ko warn=1")
        await_alerts(3)
        assert kinds() == [panic["kind"], "unexpected-reboot", "warning"]
    assert [bug["count"] for bug in json_lines(machine.run("oopswatch bugs --format json"))] == [
        1
    ] * 3

"""A real guest's console, typed into through `oopswatch run` and through a shared socket."""

import socket
import subprocess
from xml.etree import ElementTree

from tests.e2e.rig.initramfs import build_initramfs
from tests.e2e.rig.qemu import BOOT_TIMEOUT_S, qemu_command, running_guest
from tests.support.daemon import FROM_CHECKOUT, running_daemon
from tests.support.waiting import wait_until

PROMPT = b"awaiting orders"
OBEY = f'while echo {PROMPT.decode()} && read -r order; do eval "$order"; done'


def await_prompt(console):
    assert any(PROMPT in line for line in console)


def test_run_passes_a_known_warning_and_stops_at_a_new_oops(kernel, oopslab, tmp_path):
    known, junit = tmp_path / "known", tmp_path / "junit.xml"
    known.write_text("WARNING in oopslab_check_port\n")
    initramfs = build_initramfs(tmp_path / "initramfs", OBEY, [oopslab])
    options = ("--stop-on-crash", "--fail-on", "warning", "--known", known, "--junit", junit)
    deadline = ("timeout", str(BOOT_TIMEOUT_S))
    qemu = qemu_command(kernel, initramfs, serial="stdio")
    command = [*deadline, *FROM_CHECKOUT, "run", *options, "--", *qemu]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        await_prompt(process.stdout)
        process.communicate(
            b"insmod /oopslab.ko warn=1; rmmod oopslab; sleep 2; insmod /oopslab.ko\n"
        )
    assert process.returncode == 1
    command_case, warning, oops = ElementTree.parse(junit).findall(".//testcase")
    assert (len(command_case), warning[0].tag, oops[0].tag) == (0, "skipped", "failure")
    assert oops.get("name").endswith("NULL pointer dereference in oopslab_read_port")


def test_a_guest_that_is_reset_and_then_hangs_is_noticed(kernel, tmp_path):
    tty, shared, config = tmp_path / "tty", tmp_path / "shared", tmp_path / "oopswatch.toml"
    config.write_text(
        f'[[source]]\nsource = "unix:{tty}"\nshare = "{shared}"\n'
        'report_reboots = true\nexpect_output_every = "3s"\n'
    )
    initramfs = build_initramfs(tmp_path / "initramfs", OBEY)
    with (
        running_daemon("--config", config, "--state", tmp_path / "state") as daemon,
        socket.socket(socket.AF_UNIX) as client,
        client.makefile("rb") as console,
    ):

        def count(kind):
            return daemon.metric("oopswatch_crashes_total", kind=kind)

        wait_until(lambda: client.connect_ex(str(shared)) == 0)
        client.settimeout(BOOT_TIMEOUT_S)
        with running_guest(kernel, initramfs, serial=f"unix:{tty},server=on,wait=on"):
            await_prompt(console)
            client.sendall(b"echo b > /proc/sysrq-trigger\n")  # The guest resets at once.
            await_prompt(console)
            silences = count("console-silent")  # A slow boot has its own.
            wait_until(lambda: count("console-silent") > silences)
        assert count("unexpected-reboot") == 1

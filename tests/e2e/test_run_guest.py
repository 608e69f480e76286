"""`oopswatch run` with real guests, which QEMU ends with status 0 whatever became of them."""

import subprocess

import pytest

from tests.e2e.rig.initramfs import build_initramfs
from tests.e2e.rig.qemu import BOOT_TIMEOUT_S, qemu_command
from tests.support.daemon import FROM_CHECKOUT

PANIC = "echo c > /proc/sysrq-trigger; echo tests done"


@pytest.fixture
def run(kernel, tmp_path):
    def run(script, *options, console="console=ttyS0"):
        initramfs = build_initramfs(tmp_path / "initramfs", script)
        guest = qemu_command(kernel, initramfs, serial="stdio", extra=["-no-reboot"])
        guest = [word.replace("console=ttyS0", console) for word in guest]
        return subprocess.run(
            [*FROM_CHECKOUT, "run", *options, "--", *guest],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=BOOT_TIMEOUT_S,
            check=False,
        )

    return run


def test_a_panic_without_a_console_does_not_pass(run):
    result = run(PANIC, "--fail-on", "warning", "--expect", "tests done", console="")
    assert result.returncode == 1
    assert "Neither a boot banner nor a crash was seen" in result.stderr


def test_a_guest_that_hangs_is_stopped_and_fails(run):
    result = run("sleep 600", "--timeout", "2s")
    assert result.returncode == 1
    assert "The command timed out" in result.stderr

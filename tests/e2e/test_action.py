"""A real guest panics, and the manual's recipe saves its memory and resets it, exactly once."""

import mmap

from tests.e2e.rig.initramfs import build_initramfs
from tests.e2e.rig.qemu import BOOT_TIMEOUT_S, running_guest
from tests.support.cli import json_lines, oopswatch
from tests.support.daemon import running_daemon
from tests.support.logs import ROOT
from tests.support.manual import example
from tests.support.waiting import wait_until


def test_a_panicked_guest_is_dumped_and_reset_once(kernel, tmp_path):
    recipe = example("actions.md", "Dump and reset a QEMU guest", "toml")
    recipe = recipe.replace("/usr/local/bin", f"{ROOT}/config/actions")
    recipe = recipe.replace("/run/guests", str(tmp_path)).replace(
        "/var/lib/oopswatch", str(tmp_path)
    )
    (config := tmp_path / "oopswatch.toml").write_text(recipe)
    options = "--config", config, "--state", tmp_path / "state"

    def deliveries():
        return json_lines(oopswatch("deliveries", *options, "--format", "json").stdout)

    initramfs = build_initramfs(tmp_path / "initramfs", "echo c > /proc/sysrq-trigger")
    with (
        running_daemon(*options) as daemon,
        running_guest(
            kernel,
            initramfs,
            serial=f"unix:{tmp_path}/vm1.console,server=on,wait=on",
            append="panic=0",  # It hangs until it is reset, and then panics again.
            extra=("-m", "192", "-qmp", f"unix:{tmp_path}/vm1.qmp,server=on,wait=off"),
        ),
    ):
        wait_until(
            lambda: daemon.log("action skipped") or daemon.log("alert refused"),
            2 * BOOT_TIMEOUT_S,
            0.2,
        )
        assert daemon.stop() == 0
    second, first = deliveries()
    assert (first["state"], first["attempts"]) == ("delivered", 1)
    assert first["output"].endswith("reset the guest")
    assert (second["state"], second["attempts"]) == ("skipped", 0)
    (dump,) = tmp_path.glob("dumps/vm1-*.vmcore")
    with dump.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as memory:
        assert memory[:4] == b"\x7fELF"
        assert memory.find(b"Kernel panic - not syncing: sysrq triggered crash") > 0
    dump.unlink()

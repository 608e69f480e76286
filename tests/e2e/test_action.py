"""Real guests panic, and the manual's recipe saves their memory and resets them."""

from collections import Counter
from contextlib import ExitStack, contextmanager

import drgn

from tests.e2e.rig.initramfs import build_initramfs
from tests.e2e.rig.qemu import BOOT_TIMEOUT_S, running_guest
from tests.support.cli import json_lines, oopswatch
from tests.support.daemon import running_daemon
from tests.support.inbox import webhook_inbox
from tests.support.logs import ROOT
from tests.support.manual import example
from tests.support.waiting import wait_until

RECIPE = "Dump and reset a QEMU guest"
MODULES = ("qemu_fw_cfg", "pvpanic", "pvpanic-mmio")
PANICS_TWICE = f"""
for module in {" ".join(MODULES)}; do insmod /$module.ko; done
until [ -e /dev/nvme0n1 ]; do sleep 0.1; done
panics=$(head -c 1 /dev/nvme0n1)
if [ "$panics" = 2 ]; then echo guest is healthy; sleep 600; fi
echo $((panics + 1)) | dd of=/dev/nvme0n1 conv=fsync
echo c > /proc/sysrq-trigger
"""


@contextmanager
def lab(kernel, folder, guests, action_keys=""):
    """A daemon with the recipe, and guests that panic twice. Gives it and its webhook's alerts."""

    def local(text):
        text = text.replace("/usr/local/bin", f"{ROOT}/config/actions")
        return text.replace("/run/guests", str(folder)).replace("/var/lib/oopswatch", str(folder))

    modules = map(kernel.stock_module, MODULES)
    initramfs = build_initramfs(folder / "initramfs", PANICS_TWICE, modules)
    with ExitStack() as stack:
        inbox = stack.enter_context(webhook_inbox())
        recipe = local(example("actions.md", RECIPE, "toml"))
        (folder / "o.toml").write_text(
            f'state = "{folder}/state"\n{recipe}{action_keys}\n[[webhook]]\nurl = "{inbox.url}"\n'
            'events = ["bug.new", "machine.fault", "machine.panicked", "machine.dead"]'
        )
        daemon = stack.enter_context(running_daemon("--config", folder / "o.toml"))
        for name, devices in guests.items():
            (folder / f"{name}.disk").write_bytes(b"0".ljust(1 << 20))
            _, serial, *options = (
                local(example("actions.md", RECIPE, "sh")).replace("vm1", name).split()
            )
            options += ["-m", "192", "-smp", "1", "-device", "nvme,drive=disk,serial=1", *devices]
            options += ["-drive", f"file={folder}/{name}.disk,format=raw,if=none,id=disk"]
            serial = serial.replace("wait=off", "wait=on")
            stack.enter_context(
                running_guest(kernel, initramfs, serial=serial, append="panic=0", extra=options)
            )
        yield daemon, inbox.alerts
        assert daemon.stop() == 0
    for dump in folder.glob("dumps/*"):
        dump.unlink()


def runs_of_the_action(folder):
    options = "--config", folder / "o.toml", "--target", "dump", "--format", "json"
    return json_lines(oopswatch("deliveries", *options).stdout)[::-1]


def test_two_guests_that_panic_twice_are_each_reset_twice_and_then_left_alone(kernel, tmp_path):
    def healthy():
        consoles = tmp_path.glob("state/spool/*/*.log")
        return sum(b"guest is healthy" in each.read_bytes() for each in consoles)

    guests = {"vm1": ["-device", "pvpanic"], "vm2": []}
    with lab(kernel, tmp_path, guests, "cooldown_s = 0") as (daemon, alerts):
        wait_until(lambda: healthy() == 2 or daemon.log("alert refused"), 3 * BOOT_TIMEOUT_S, 0.5)
        dumps = sorted(tmp_path.glob("dumps/*.vmcore"))
        for dump in dumps:
            program = drgn.Program()
            program.set_core_dump(dump)
            assert program["UTS_RELEASE"].string_().decode() == kernel.release
    runs = runs_of_the_action(tmp_path)
    assert [(each["state"], each["attempts"]) for each in runs] == [("delivered", 1)] * 4
    assert [dump.name[:3] for dump in dumps] == ["vm1", "vm1", "vm2", "vm2"]
    assert [each["event"] for each in alerts] == ["bug.new", *["machine.panicked"] * 3]
    assert list(Counter(each["machine"] for each in alerts).values()) == [2, 2]


def test_a_guest_that_panics_again_in_its_cool_down_is_announced_as_dead(kernel, tmp_path):
    with lab(kernel, tmp_path, {"vm1": []}) as (daemon, alerts):
        wait_until(lambda: len(alerts) == 3 or daemon.log("alert refused"), 2 * BOOT_TIMEOUT_S, 0.5)
    assert [each["state"] for each in runs_of_the_action(tmp_path)] == ["delivered", "skipped"]
    assert [each["event"] for each in alerts] == ["bug.new", "machine.panicked", "machine.dead"]

"""A Debian guest with systemd as PID 1, and a root shell on its second serial port."""

import base64
import shutil
import socket
from contextlib import contextmanager

from tests.e2e.rig.cache import run
from tests.e2e.rig.initramfs import busybox
from tests.e2e.rig.qemu import listening, running_guest
from tests.support.waiting import wait_until

HOST_ADDRESS = "10.0.2.2"  # The host's loopback, as QEMU's user network shows it to a guest.
NIC = "user,model=virtio-net-pci,ipv6=off"
NETWORK_MODULES = (
    *("virtio_ring", "virtio", "virtio_pci_modern_dev", "virtio_pci_legacy_dev", "virtio_pci"),
    *("failover", "net_failover", "virtio_net"),
)
ANSWER_TIMEOUT_S = 400  # A reboot takes 20 s on an idle host, and ten times that on a busy one.
MARK = "rig-status"
SHELL = f"""\
for module in {" ".join(NETWORK_MODULES)}; do insmod /rig/$module.ko; done
/rig/busybox ip address add 10.0.2.15/24 dev eth0
/rig/busybox ip link set eth0 up
udevadm trigger --action=add --settle /dev/ttyS2  # Doing so for every device takes seconds.
exec <>/dev/ttyS1 >&0
stty raw -echo
echo "{MARK} 0"
while read -r script; do
    sh -ec "$(echo "$script" | base64 -d)" </dev/null 2>&1
    printf '\\n{MARK} %s\\n' $?
done
"""
SHELL_UNIT = "[Service]\nExecStart=/bin/sh /rig/shell\n"
BOOT_OPTIONS = "root=/dev/nvme0n1 rw rootwait net.ifnames=0 systemd.wants=rig.service"
PATIENCE = "systemd.default_timeout_start_sec=400"
TO_CONSOLE = "systemd.journald.forward_to_console=1 systemd.show_status=0"
SLOW_UNITS = (
    "getty.target",
    "systemd-logind.service",
    "systemd-hwdb-update.service",
    "ldconfig.service",
    "systemd-journal-catalog-update.service",
    "systemd-sysusers.service",
    "e2scrub_reap.service",
    "timers.target",
    "systemd-udev-trigger.service",
)

# The far end of the display's memory is unused, and keeps its contents when QEMU resets.
LOAD_RAMOOPS = """
display=$(dirname $(grep -l 0x030000 /sys/bus/pci/devices/*/class))
read start rest < $display/resource
insmod /reed_solomon.ko
insmod /ramoops.ko mem_address=$((start + 0x800000)) mem_size=0x100000 record_size=0x8000
"""


class Machine:
    def __init__(self, shell, spare_port, console, monitor):
        self._shell = shell.makefile("rw", encoding="utf-8", errors="replace", newline="\n")
        self._console, self._monitor = console, monitor
        self.spare_port = spare_port
        """A socket whose other end is the guest's /dev/ttyS2."""
        self._answer()

    def attempt(self, script):
        """Run a script as root. Gives its exit status and its output."""
        self._send(script)
        return self._answer()

    def run(self, script):
        """The output of a script that must succeed."""
        status, output = self.attempt(script)
        assert status == 0, f"{script}\n{output}"
        return output

    def await_log(self, *words):
        """Wait for the console of this boot, which also has the journal, to have such a line."""

        def has_the_line():
            boot = self._console.read_text(errors="replace").rpartition("] Linux version ")[2]
            return any(all(word in line for word in words) for line in boot.splitlines())

        wait_until(has_the_line, ANSWER_TIMEOUT_S, poll_s=0.2)

    def reboot(self):
        self._send("systemctl reboot; sleep infinity")
        self._answer(booting=True)

    def cut_power(self):
        """Reset it with no warning, and wait for the next boot."""
        self._monitor.sendall(b"system_reset\n")
        self._answer(booting=True)

    def _send(self, script):
        print(base64.b64encode(script.encode()).decode(), file=self._shell, flush=True)

    def _answer(self, booting=False):
        lines = []
        for line in self._shell:
            if not line.startswith(MARK):
                lines.append(line)
            elif not booting or line.split()[1] == "0":
                return int(line.split()[1]), "".join(lines).strip()
        raise AssertionError("the guest is gone")


def make_disk(kernel, root, disk):
    """Turn the system in the folder `root` into a disk image."""
    _equip(root, kernel)
    run("mke2fs", "-q", "-t", "ext4", "-d", root, disk, "2G")
    shutil.rmtree(root)
    return disk


@contextmanager
def running_machine(kernel, disk, folder):
    """Boot a copy of `disk`. It has no route but to the host; its console is in `folder`."""
    console = folder / "console.log"
    with (
        listening(f"{folder}/shell", socket.AF_UNIX) as shell,
        listening(f"{folder}/spare", socket.AF_UNIX) as spare,
        listening(f"{folder}/monitor", socket.AF_UNIX) as monitor,
    ):
        extra = (
            *("-drive", f"file={disk},format=raw,if=none,id=disk,snapshot=on"),
            *("-device", "nvme,drive=disk,serial=1", "-m", "1024"),
            *("-serial", f"unix:{folder / 'shell'}", "-serial", f"unix:{folder / 'spare'}"),
            *("-chardev", f"socket,id=monitor,path={folder / 'monitor'}", "-mon", "monitor"),
        )
        append = " ".join(
            (BOOT_OPTIONS, PATIENCE, TO_CONSOLE, *(f"systemd.mask={unit}" for unit in SLOW_UNITS))
        )
        with (
            running_guest(
                kernel,
                serial=f"file:{console}",
                append=append,
                nic=NIC,
                extra=extra,
            ),
            shell.accept()[0] as shell_port,
            spare.accept()[0] as spare_port,
            monitor.accept()[0] as monitor_port,
        ):
            shell_port.settimeout(ANSWER_TIMEOUT_S)
            yield Machine(shell_port, spare_port, console, monitor_port)
    print(console.read_text(errors="replace"))


def _equip(root, kernel):
    rig = root / "rig"
    rig.mkdir()
    for file in (busybox(), *map(kernel.stock_module, NETWORK_MODULES)):
        shutil.copy(file, rig)
    (rig / "shell").write_text(SHELL)
    (root / "etc/systemd/system/rig.service").write_text(SHELL_UNIT)
    (root / "etc/hostname").write_text("guest\n")
    (root / "etc/resolv.conf").write_text("")

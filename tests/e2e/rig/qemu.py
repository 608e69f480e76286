"""QEMU guests, under software emulation so that they boot on any host."""

import socket
import subprocess
from contextlib import contextmanager

from tests.e2e.rig.cache import run

BOOT_TIMEOUT_S = 180  # A boot takes about 5 s on an idle host.
QUICKER = "mitigations=off cryptomgr.notests=1 init_on_alloc=0"  # Each is dear under emulation.


def qemu_command(kernel, initramfs=None, *, serial, append="", nic="none", extra=()):
    """The command line of a two-CPU guest. `serial` and `nic` are values of QEMU's options."""
    return [
        "qemu-system-x86_64",
        *("-accel", "tcg,thread=multi", "-smp", "2", "-m", "512"),
        *("-display", "none", "-monitor", "none", "-nic", nic, "-serial", serial),
        *("-kernel", str(kernel.image), "-append", f"console=ttyS0 panic=-1 {QUICKER} {append}"),
        *(("-initrd", str(initramfs)) if initramfs else ()),
        *extra,
    ]


def boot(kernel, initramfs=None, *, extra=(), **options):
    """Run a guest until it powers off, panics or reboots."""
    command = qemu_command(kernel, initramfs, extra=("-no-reboot", *extra), **options)
    run(*command, stdin=subprocess.DEVNULL, timeout=BOOT_TIMEOUT_S)


@contextmanager
def running_guest(kernel, initramfs=None, **options):
    """A guest that runs, and may reboot, until the block ends. Gives QEMU's process."""
    command = qemu_command(kernel, initramfs, **options)
    with subprocess.Popen(command, stdin=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


def listening(address, family=socket.AF_INET):
    """A server for a guest to connect to. Its `accept` waits as long as a boot may take."""
    server = socket.create_server(address, family=family)
    server.settimeout(BOOT_TIMEOUT_S)
    return server

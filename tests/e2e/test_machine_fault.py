"""A real guest's ext4 goes read-only."""

from subprocess import DEVNULL, PIPE, Popen

from tests.e2e.rig.cache import run
from tests.e2e.rig.initramfs import build_initramfs
from tests.e2e.rig.qemu import BOOT_TIMEOUT_S, qemu_command
from tests.support.daemon import FROM_CHECKOUT
from tests.support.inbox import webhook_inbox

BREAK_THE_FILE_SYSTEM = """\
mkdir /mnt
until mount -t ext4 -o errors=remount-ro /dev/nvme0n1 /mnt; do sleep 0.1; done
for attempt in 1 2 3; do
    echo "error $attempt" > /sys/fs/ext4/nvme0n1/trigger_fs_error
    touch /mnt/file
done
"""


def test_a_file_system_that_goes_read_only_is_one_alert(kernel, tmp_path):
    disk = tmp_path / "disk.img"
    run("mke2fs", "-q", "-t", "ext4", disk, "16M")
    initramfs = build_initramfs(tmp_path / "initramfs", BREAK_THE_FILE_SYSTEM)
    nvme = ("-drive", f"file={disk},format=raw,if=none,id=d", "-device", "nvme,drive=d,serial=1")
    qemu = qemu_command(kernel, initramfs, serial="stdio", extra=("-no-reboot", *nvme))
    with webhook_inbox() as inbox, Popen(qemu, stdin=DEVNULL, stdout=PIPE) as guest:
        options = ("--state", tmp_path / "state", "--listen", "127.0.0.1:0", "--webhook", inbox.url)
        try:
            # It stops by itself once the console has ended and its alerts are delivered.
            run(*FROM_CHECKOUT, "watch", "-", *options, stdin=guest.stdout, timeout=BOOT_TIMEOUT_S)
        finally:
            guest.kill()
    (alert,) = inbox.alerts
    assert alert["crash"]["title"] == "ext4: file system went read-only"
    assert alert["crash"]["device"] == "nvme0n1"

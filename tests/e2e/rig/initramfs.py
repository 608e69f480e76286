"""A root file system of busybox, a few files and one script."""

import shutil
import tempfile
from pathlib import Path

from tests.e2e.rig import debian
from tests.e2e.rig.cache import run

INIT = """\
#!/bin/busybox sh
/bin/busybox --install -s /bin
mkdir -p /dev /proc /sys
mount -t devtmpfs dev /dev
mount -t proc proc /proc
mount -t sysfs sys /sys
{script}
poweroff -f
"""


def busybox():
    """The path of a static busybox."""
    [path] = debian.unpack("busybox-static").glob("**/bin/busybox")
    return path


def build_initramfs(archive, script, files=()):
    """Write an initramfs that runs `script` and powers off. `files` are put in its root folder."""
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        (root / "bin").mkdir()
        shutil.copy(busybox(), root / "bin")
        for file in files:
            shutil.copy(file, root)
        (root / "init").write_text(INIT.format(script=script))
        (root / "init").chmod(0o755)
        names = "".join(f"{path.relative_to(root)}\n" for path in sorted(root.rglob("*")))
        run("cpio", "--create", "--format=newc", f"--file={archive}", input=names, cwd=root)
    return archive

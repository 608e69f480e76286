"""Debian's stock kernel, at whichever ABI version is current, and modules built for it."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from tests.e2e.rig import debian
from tests.e2e.rig.cache import cached, run

FLAVOUR = "cloud-amd64"  # Small, quick to boot, and has NVMe and ext4 built in.
OOPSLAB_SOURCE = Path(__file__).parents[1] / "module"


@dataclass(frozen=True)
class Kernel:
    release: str
    root: Path
    """The unpacked image package: boot/ and lib/modules/."""

    @property
    def image(self):
        return self.root / "boot" / f"vmlinuz-{self.release}"

    def stock_module(self, name):
        """The path of one of the kernel's own modules, such as `netconsole`."""
        [path] = self.root.rglob(f"{name}.ko*")
        return path

    def build_module(self, source=OOPSLAB_SOURCE):
        """Build the module in the folder `source`, and return the path of its .ko file."""
        files = sorted((path.name, path.read_bytes()) for path in source.iterdir())

        def build(folder):
            shutil.copytree(source, folder, dirs_exist_ok=True)
            objects, common = self._headers()
            run("make", "-C", objects, "-f", common / "Makefile", f"M={folder}", "modules")

        [module] = cached(source.name, (self.root.name, files), build).glob("*.ko")
        return module

    def _headers(self):
        package = f"linux-headers-{self.release}"
        [common] = debian.dependencies(package, "linux-headers-")
        [kbuild] = debian.dependencies(package, "linux-kbuild-")
        sources = debian.unpack(package, common, kbuild) / "usr" / "src"
        return sources / package, sources / common


def stock_kernel():
    """Fetch the kernel that Debian's metapackage points to."""
    [package] = debian.dependencies(f"linux-image-{FLAVOUR}", "linux-image-")
    return Kernel(package.removeprefix("linux-image-"), debian.unpack(package))

"""Debian packages, unpacked into the cache: nothing is installed, and root is not needed."""

import re

from tests.e2e.rig.cache import CACHE, cached, run


def dependencies(package, prefix):
    """The packages that `package` depends on and whose names start with `prefix`."""
    names = re.findall(r"[\w.+-]+", _field(package, "Depends"))
    return [name for name in names if name.startswith(prefix)]


def unpack(*packages):
    """A folder that holds the files of the packages' current versions."""
    pinned = [f"{package}={_field(package, 'Version')}" for package in packages]

    def build(folder):
        _apt("apt-get", "download", "-o", "Acquire::Retries=3", *pinned, cwd=folder)
        for archive in list(folder.glob("*.deb")):
            run("dpkg", "--extract", archive, folder)
            archive.unlink()

    return cached(packages[0], pinned, build)


def _field(package, name):
    record = _apt("apt-cache", "show", "--no-all-versions", package)
    return re.search(rf"^{name}: (.*)", record, re.MULTILINE)[1]


def _apt(*command, **options):
    """Container images keep no index of apt's lists, so each call would take seconds."""
    CACHE.mkdir(parents=True, exist_ok=True)
    return run(*command, "-o", f"Dir::Cache::pkgcache={CACHE / 'apt-index'}", **options)

"""Where a build's debug information may be: as given, as installed, or on a server."""

import os
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, Self

from oopswatch.kernel import VMLINUX, Crash
from oopswatch.symbols import debuginfod, rewrite
from oopswatch.symbols.binary import SymbolsError
from oopswatch.text import placeholders

ROOT = Path("/")

INSTALLED_KERNELS = (
    "usr/lib/debug/boot/vmlinux-{kernel}",  # Debian, Ubuntu
    "usr/lib/debug/lib/modules/{kernel}/vmlinux",  # Fedora, Enterprise Linux
    "usr/lib/debug/usr/lib/modules/{kernel}/vmlinux",
    "usr/lib/debug/boot/vmlinux-{kernel}.debug",  # SUSE
    "usr/lib/debug/usr/lib/modules/{kernel}/vmlinux.debug",
    "boot/vmlinux-{kernel}",
    "lib/modules/{kernel}/build/vmlinux",  # Arch Linux, `make modules_install`
    "lib/modules/{kernel}/vmlinux",
)
INSTALLED_MODULES = (
    "usr/lib/debug/lib/modules/{kernel}",
    "usr/lib/debug/usr/lib/modules/{kernel}",
    "lib/modules/{kernel}",
)

RELIST_S = 10
"""How long a listing is trusted. Walking a build tree for each crash would be slow."""

_MAX_LISTINGS = 16
_MAX_RELEASES = 256
_SAFE_NAME = re.compile(r"\w[\w.+~-]{0,99}", re.ASCII)
_MODULE_FILE = re.compile(r"(.+)\.ko(?:\.debug)?")


class Wanted(NamedTuple):
    """The little of a crash that says which files it needs."""

    modules: tuple[str | None, ...]
    """Those of which no frame has its line. None is the kernel itself."""
    release: str | None
    labels: Mapping[str, str]
    build_ids: Mapping[str, str]

    @classmethod
    def by(cls, crash: Crash) -> Self:
        """What this crash needs."""
        frames = rewrite.all_frames(crash)
        located = {each.module for each in frames if each.file}
        modules = {each.module for each in frames if each.size} - located
        return cls(tuple(modules), crash.kernel, crash.labels, crash.build_ids)


@dataclass(frozen=True, slots=True)
class Places:
    """The usual paths, and those that the user gave, which may hold `{kernel}` or a `{label}`."""

    vmlinux: str | None = None
    modules: Sequence[str] = ()
    patience_s: float | None = None
    """For a download. None waits for its end."""

    def given(self, module: str | None, wanted: Wanted) -> Path | None:
        """The file that the user named. A vmlinux need not exist."""
        values = {**wanted.labels, "kernel": wanted.release}
        if module is None:
            return expand(self.vmlinux, values) if self.vmlinux else None
        places = tuple(expand(template, values) for template in self.modules)
        return _listing(places, _period()).get(module)

    def found(self, module: str | None, wanted: Wanted) -> Iterator[Path]:
        """The files that may be the right one. A server is asked only when the rest are spent."""
        kernels, folders = _installed(ROOT, wanted.release, _period())
        if module is None:
            yield from kernels
        else:
            yield from filter(None, (_listing((each,), _period()).get(module) for each in folders))
        if path := debuginfod.fetch(wanted.build_ids.get(module or VMLINUX), self.patience_s):
            yield path


def is_installed(release: str | None) -> bool:
    """Whether this machine has anything of a release. It follows no link to a slow build tree."""
    return _is_installed(ROOT, release, _period())


@lru_cache(_MAX_RELEASES)
def _is_installed(root: Path, release: str | None, _period: float) -> bool:
    starts = {re.sub(r"(?<=\})/.*", "", each) for each in INSTALLED_KERNELS + INSTALLED_MODULES}
    paths = (root / each.format(kernel=release) for each in starts)
    return bool(_SAFE_NAME.fullmatch(release or "")) and any(map(os.path.lexists, paths))


@lru_cache(_MAX_RELEASES)
def _installed(root: Path, release: str | None, _period: float) -> tuple[list[Path], list[Path]]:
    """The kernels, and the folders of modules, that this machine has for a release."""

    def existing(templates: Sequence[str]) -> list[Path]:
        paths = (root / each.format(kernel=release) for each in templates)
        return list(filter(os.path.exists, paths))

    if not is_installed(release):
        return [], []
    return existing(INSTALLED_KERNELS), existing(INSTALLED_MODULES)


def expand(template: str, values: Mapping[str, str | None]) -> Path:
    """The path that a setting stands for. A value may be console text, and must stay one name."""
    for name in sorted(placeholders.names_in(template)):
        if not _SAFE_NAME.fullmatch(values.get(name) or ""):
            raise SymbolsError(f"the crash has no usable {{{name}}} for {template}")
    return Path(placeholders.fill(os.path.expanduser(template), values.get))  # noqa: PTH111 - Path's may raise


def list_modules(paths: Sequence[Path]) -> dict[str, Path]:
    """The modules that are, or are under, these paths, by the kernel's name. The first wins."""
    found: dict[str, Path] = {}
    for path in paths:
        for folder, _, files in [(str(path.parent), (), [path.name]), *os.walk(path)]:
            for match in filter(None, map(_MODULE_FILE.fullmatch, files)):
                found.setdefault(match[1].replace("-", "_"), Path(folder, match[0]))
    return found


@lru_cache(_MAX_LISTINGS)
def _listing(paths: tuple[Path, ...], _period: float) -> dict[str, Path]:
    return list_modules(paths)


def _period() -> float:
    return time.monotonic() // RELIST_S

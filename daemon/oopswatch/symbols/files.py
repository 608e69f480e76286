"""Caches what was read from a vmlinux or module, until it is built again."""

from collections.abc import Collection
from functools import cached_property, lru_cache
from pathlib import Path

from oopswatch.symbols.binary import CodeAddress, SymbolsError, read_binary
from oopswatch.symbols.tools import Chain, locate

MAX_KERNELS = 4
MAX_MODULES = 64
"""The symbol tables that are cached. A kernel's takes about 20 MB."""

MAX_ADDRESSES = 10_000
"""The look-ups that are cached for each file, so that a crash loop starts no tool."""

_KNOWN_FILES = {"start_kernel": "/init/main.c", "ret_from_fork": "/arch/"}
"""A C and an assembly function whose paths are known, and so show where the tree was built."""


class DebugFile:
    """One version of a vmlinux or module."""

    def __init__(self, path: Path) -> None:
        self.binary = read_binary(path)
        self._known: dict[CodeAddress, Chain] = {}

    def chains(self, addresses: Collection[CodeAddress]) -> dict[CodeAddress, Chain]:
        """The source lines at each address."""
        known = self._known if len(self._known) < MAX_ADDRESSES else {}
        if unknown := set(addresses).difference(known):
            known.update(locate(self.binary, unknown))
        self._known = known
        return {address: known[address] for address in addresses}

    @cached_property
    def source_roots(self) -> set[str]:
        """Where a kernel's tree was when it was built, each with its last slash."""
        roots = set()
        for name, path in _KNOWN_FILES.items():
            starts = [function.start for function in self.binary.functions.get(name, ())]
            files = (each[-1].file for each in self.chains(starts).values() if each)
            roots |= {file.rpartition(path)[0] + "/" for file in files if path in file}
        return roots


def open_file(path: Path, *, is_module: bool) -> DebugFile:
    """The module, or the vmlinux, that is at `path` now."""
    file = (_modules if is_module else _kernels)(path, version_of(path))
    if file.binary.is_module and not is_module:
        raise SymbolsError(f"{path} is a module, not a vmlinux")
    return file


def version_of(path: Path) -> tuple[int, ...]:
    """What changes when the file does. Not its ctime: debuginfod's client touches its cache."""
    try:
        stat = path.stat()
    except OSError as error:
        raise SymbolsError(f"{path}: {error.strerror}") from error
    if not path.is_file():
        raise SymbolsError(f"{path} is not a file")
    return stat.st_ino, stat.st_size, stat.st_mtime_ns


def _read(path: Path, _version: tuple[int, ...]) -> DebugFile:
    return DebugFile(path)


_kernels = lru_cache(MAX_KERNELS)(_read)
_modules = lru_cache(MAX_MODULES)(_read)

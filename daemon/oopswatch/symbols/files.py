"""Finds the files of a build, and caches what was read from each until it is built again."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import chain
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

_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_SAFE_NAME = re.compile(r"\w[\w.+~-]{0,99}", re.ASCII)
_MODULE_FILE = re.compile(r"(.+)\.ko(?:\.debug)?")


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


def is_template(path: str) -> bool:
    """Whether a path has placeholders, which only a crash can fill."""
    return _PLACEHOLDER.search(path) is not None


def expand(template: str, values: Mapping[str, str | None]) -> Path:
    """The path that a setting stands for. A value may be console text, and must stay one name."""

    def value_of(placeholder: re.Match[str]) -> str:
        value = values.get(placeholder[1]) or ""
        if not _SAFE_NAME.fullmatch(value):
            raise SymbolsError(f"the crash has no usable {placeholder[0]} for {template}")
        return value

    return Path(_PLACEHOLDER.sub(value_of, os.path.expanduser(template)))  # noqa: PTH111 - Path's may raise


def open_kernel(path: Path) -> DebugFile:
    """The vmlinux that is at `path` now."""
    return _kernels(path, _version(path))


def open_module(path: Path) -> DebugFile:
    """The module that is at `path` now."""
    return _modules(path, _version(path))


def module_name(file_name: str) -> str | None:
    """What the kernel calls the module in a file of this name."""
    match = _MODULE_FILE.fullmatch(file_name)
    return match[1].replace("-", "_") if match else None


def list_modules(paths: Sequence[Path]) -> dict[str, Path]:
    """The modules that are, or are under, these paths. The first of a name wins."""
    found: dict[str, Path] = {}
    for path in paths:
        alone = (str(path.parent), (), [path.name])
        for folder, _, files in chain([alone], os.walk(path)):
            for file in files:
                if name := module_name(file):
                    found.setdefault(name, Path(folder, file))
    return found


def _version(path: Path) -> tuple[int, ...]:
    try:
        stat = path.stat()
    except OSError as error:
        raise SymbolsError(f"{path}: {error.strerror}") from error
    if not path.is_file():
        raise SymbolsError(f"{path} is not a file")
    return stat.st_ino, stat.st_size, stat.st_ctime_ns


def _read(path: Path, _version: tuple[int, ...]) -> DebugFile:
    return DebugFile(path)


_kernels = lru_cache(MAX_KERNELS)(_read)
_modules = lru_cache(MAX_MODULES)(_read)

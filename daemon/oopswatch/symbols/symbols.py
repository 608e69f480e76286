"""The debug information of one console's kernel."""

import os
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path

from oopswatch.kernel import Crash, Frame
from oopswatch.symbols import files, matching, rewrite
from oopswatch.symbols.binary import CodeAddress, SymbolsError
from oopswatch.symbols.files import DebugFile
from oopswatch.symbols.tools import Chain, choose_tool

RELIST_S = 10
"""How long a listing of modules is trusted. Walking a build tree for each crash would be slow."""


class Symbols:
    """A vmlinux, and modules or folders of them. A path may hold `{kernel}` or a `{label}`."""

    def __init__(
        self, vmlinux: str | Path | None = None, modules: Sequence[str | Path] = ()
    ) -> None:
        self._vmlinux = str(vmlinux) if vmlinux else None
        self._modules = tuple(map(str, modules))

    def check(self) -> None:
        """Raise SymbolsError for what can be seen to be wrong before any crash."""
        choose_tool(for_module=False)
        if self._vmlinux and not files.is_template(self._vmlinux):
            self._open(None, {})
        for template in self._modules:
            if not files.is_template(template):
                _check_modules(files.expand(template, {}))

    def annotate(self, crash: Crash) -> Crash:
        """The crash with its frames located. Why a file was not used goes into its `problems`."""
        by_module = defaultdict(list)
        for frame in rewrite.unlocated_frames(crash):
            by_module[frame.module].append(frame)
        chains: dict[Frame, Chain] = {}
        problems: list[str] = []
        roots: set[str] = set()
        for module, frames in by_module.items():
            try:
                if file := self._open(module, {**crash.labels, "kernel": crash.kernel}):
                    chains |= _locate(file, crash, frames)
                    roots |= file.source_roots
            except SymbolsError as error:
                problems.append(str(error))
        chains = {frame: _in_tree(roots, chain) for frame, chain in chains.items()}
        return rewrite.with_failures(rewrite.with_locations(crash, chains), problems)

    def _open(self, module: str | None, values: Mapping[str, str | None]) -> DebugFile | None:
        """A module's file, or the kernel's; None if it is not among those given."""
        if module is not None:
            places = tuple(files.expand(template, values) for template in self._modules)
            path = _list_modules(places, time.monotonic() // RELIST_S).get(module)
            return files.open_module(path) if path else None
        if self._vmlinux is None:
            return None
        kernel = files.open_kernel(files.expand(self._vmlinux, values))
        if kernel.binary.is_module:
            raise SymbolsError(f"{kernel.binary.path} is a module, not a vmlinux")
        return kernel


@lru_cache(files.MAX_KERNELS)
def _list_modules(places: tuple[Path, ...], _period: float) -> dict[str, Path]:
    return files.list_modules(places)


def _check_modules(place: Path) -> None:
    if not os.path.isdir(place):  # noqa: PTH112 - Path's raises if a folder above is unreadable
        files.open_module(place)
    if not files.list_modules([place]):
        raise SymbolsError(f"{place}: expected an uncompressed .ko file, or a folder with some")


def _locate(file: DebugFile, crash: Crash, frames: list[Frame]) -> dict[Frame, Chain]:
    if difference := matching.difference(file.binary, crash, frames):
        raise SymbolsError(f"{file.binary.path} is not the build that crashed; {difference}")
    counters = {(each.function, each.offset) for each in [crash.faulting_frame] if each}
    addresses = {}
    for frame in frames:
        offset, functions = frame.offset or 0, matching.candidates(file.binary, frame)
        if len(functions) == 1 and offset <= (frame.size or 0):
            if offset and (frame.function, offset) not in counters:
                offset -= 1  # The call is before the address that it returns to.
            section, start = functions[0].start
            addresses[frame] = CodeAddress(section, start + offset)
    chains = file.chains(addresses.values())
    return {frame: chains[address] for frame, address in addresses.items()}


def _in_tree(roots: set[str], chain: Chain) -> Chain:
    def shortest(file: str) -> str:
        return min((file.removeprefix(root) for root in roots), key=len, default=file)

    return tuple(each._replace(file=shortest(each.file)) for each in chain)

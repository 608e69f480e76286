"""The debug information of one console's kernel."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from oopswatch.kernel import VMLINUX, Crash, Frame, distribution_of
from oopswatch.symbols import debuginfod, files, matching, places, rewrite, snippets
from oopswatch.symbols.binary import CodeAddress, SymbolsError
from oopswatch.symbols.files import DebugFile
from oopswatch.symbols.places import Places, Wanted
from oopswatch.symbols.snippets import FileAt, Snippet
from oopswatch.symbols.tools import Chain, choose_tool
from oopswatch.text import placeholders


class SourceView(NamedTuple):
    """What is shown of a crash's source."""

    crash: Crash
    snippet: Snippet | None = None
    missing_package: str | None = None
    """The distribution's package that would give the kernel's own frames their lines."""


class _OtherBuild(SymbolsError):
    """A file has debug information, but not that of the build that crashed."""


class Symbols:
    """The vmlinux and modules that are given, or else installed, or else on a debuginfod server."""

    def __init__(
        self,
        vmlinux: str | Path | None = None,
        modules: Sequence[str | Path] = (),
        patience_s: float | None = None,
    ) -> None:
        """`patience_s` is for a download, which goes on afterwards. None waits for its end."""
        self._places = Places(str(vmlinux or "") or None, tuple(map(str, modules)), patience_s)

    def check(self) -> None:
        """Raise SymbolsError for what can be seen to be wrong before any crash."""
        choose_tool(for_module=False)
        if (vmlinux := self._places.vmlinux) and not placeholders.names_in(vmlinux):
            files.open_file(places.expand(vmlinux, {}), is_module=False)
        for template in self._places.modules:
            if not placeholders.names_in(template):
                _check_modules(places.expand(template, {}))

    def may_have(self, release: str | None, build_ids: Mapping[str, str]) -> bool:
        """Whether there is anywhere to look. It is quick, and mostly there is nowhere."""
        may_download = build_ids and debuginfod.is_configured()
        is_given = self._places.vmlinux or self._places.modules
        return bool(is_given or may_download or places.is_installed(release))

    def annotate(self, crash: Crash) -> Crash:
        """The crash with its frames located. Why a file was not used goes into its `problems`."""
        if not self.may_have(crash.kernel, crash.build_ids):
            return crash
        by_module = defaultdict(list)
        for frame in rewrite.unlocated_frames(crash):
            by_module[frame.module].append(frame)
        wanted = Wanted.by(crash)
        chains: dict[Frame, Chain] = {}
        problems: list[str] = []
        roots: set[str] = set()
        for module, frames in by_module.items():
            try:
                if file := self._open(module, wanted, crash, frames):
                    chains |= _locate(file, crash, frames)
                    roots |= file.source_roots
            except SymbolsError as error:
                problems.append(str(error))
        if not (chains or problems):
            return crash
        chains = {frame: _in_tree(roots, chain) for frame, chain in chains.items()}
        return rewrite.with_failures(rewrite.with_locations(crash, chains), problems)

    def view(self, crash: Crash, file_at: FileAt | None = None) -> SourceView:
        """The crash with its frames located, and the source around its fault."""
        crash, snippet = self.annotate(crash), None
        if fault := snippets.fault_of(crash):
            with suppress(SymbolsError, OSError):
                snippet = self._download_snippet(crash, fault)
            if file_at and not snippet:
                snippet = snippets.from_tree(crash, fault, file_at)
        builder = distribution_of(crash) if None in Wanted.by(crash).modules else None
        return SourceView(crash, snippet, builder.debug_package if builder else None)

    def available(self, wanted: Wanted) -> list[object]:
        """A value that changes when a file that may be wanted arrives or changes. It reads none."""
        versions: list[object] = []
        for module in wanted.modules:
            with suppress(SymbolsError):
                if path := self._places.given(module, wanted):
                    versions.append(files.version_of(path))
            try:
                versions += map(files.version_of, self._places.found(module, wanted))
            except SymbolsError as error:
                versions.append(str(error))
        return versions

    def _open(
        self, module: str | None, wanted: Wanted, crash: Crash, frames: list[Frame]
    ) -> DebugFile | None:
        """The first file that is of the build that crashed. None if there is nothing to try."""
        failure: SymbolsError | None = None
        try:
            if path := self._places.given(module, wanted):
                return _matching(path, module, crash, frames)
        except SymbolsError as error:
            failure = error
        for path in self._places.found(module, wanted):
            try:
                return _matching(path, module, crash, frames)
            except _OtherBuild as error:
                failure = failure or error
            except SymbolsError:
                continue  # Distributions install stripped files under some of those names.
        if failure:
            raise failure
        return None

    def _download_snippet(self, crash: Crash, fault: Frame) -> Snippet | None:
        build_id = crash.build_ids.get(fault.module or VMLINUX)
        if not (debuginfod.is_configured() and build_id and fault.file):
            return None
        paths = [fault.file]
        if not fault.file.startswith("/"):  # A server knows a file by its path in the build.
            frames = [each for each in rewrite.all_frames(crash) if each.size and not each.module]
            kernel = self._open(None, Wanted.by(crash), crash, frames) if frames else None
            paths = [root + fault.file for root in sorted(kernel.source_roots if kernel else ())]
        for path in paths:
            if file := debuginfod.fetch(build_id, self._places.patience_s, path):
                return snippets.cut(file.read_text(errors="replace"), fault, "debuginfod")
        return None


def _check_modules(place: Path) -> None:
    if not os.path.isdir(place):  # noqa: PTH112 - Path's raises if a folder above is unreadable
        files.open_file(place, is_module=True)
    if not places.list_modules([place]):
        raise SymbolsError(f"{place}: expected an uncompressed .ko file, or a folder with some")


def _matching(path: Path, module: str | None, crash: Crash, frames: list[Frame]) -> DebugFile:
    file = files.open_file(path, is_module=module is not None)
    if difference := matching.difference(file.binary, crash, frames):
        raise _OtherBuild(f"{path} is not the build that crashed; {difference}")
    return file


def _locate(file: DebugFile, crash: Crash, frames: list[Frame]) -> dict[Frame, Chain]:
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

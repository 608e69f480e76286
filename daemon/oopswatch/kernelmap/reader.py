"""What the parser asks of the shipped map and the user's maps, read as one."""

import string
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property, lru_cache
from os import PathLike
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from oopswatch.kernelmap.maintainers import Subsystem
from oopswatch.kernelmap.mapfile import MapFile
from oopswatch.kernelmap.names import Linkage, source_name, system_call_macro

SHIPPED = Path(__file__).with_name("linux.map")

_MAX_HIDDEN_FRAMES = 4
"""How many inlined functions, macros and tail calls may lie between two frames of a stack."""

_CACHED_FUNCTIONS = 2048
_NAME_CHARACTERS = string.ascii_letters + string.digits + "_"
_ARCH_FOLDERS = {"x86_64": "x86", "i386": "x86"}


class Function(NamedTuple):
    """A function that the map knows."""

    files: tuple[str, ...]
    """Each file that defines a function of this name."""
    linkage: Linkage
    popularity: int
    """The bit length of the number of functions that call it by name: 0 if none does."""
    slots: Mapping[str, int]
    """Where its address is kept, with the bit length of the number of functions kept there."""


class Call(NamedTuple):
    """How one function reaches another."""

    hidden_frames: int
    """How many functions and macros lie between the two."""
    callees: int
    """The bit length of the number of functions that the caller reaches as soon."""
    rivals: int | None
    """For a call by pointer, the bit length of the number of functions that it could reach."""


class _Level(NamedTuple):
    """The keys, in one file, of what a function reaches past so many hidden frames."""

    hidden_frames: int
    file: MapFile
    keys: str


class KernelMap:
    """Which kernel functions there are, where each is defined, and what it calls.

    Methods take symbols as the kernel prints them. A function that the map lacks is unknown,
    never impossible. One instance can serve any number of parsers and threads.
    """

    def __init__(self, paths: Iterable[str | PathLike[str]] = (), *, shipped: bool = True) -> None:
        """Lay the maps at `paths` over the shipped one; where they disagree, the last decides.

        Raises MapError if one is missing, damaged or too new. The shipped map is opened only
        when it is first needed.
        """
        self._paths = tuple(Path(path).absolute() for path in paths)
        self._with_shipped = shipped
        self._own_files = [MapFile(path) for path in reversed(self._paths)]
        self._function = lru_cache(_CACHED_FUNCTIONS)(self._find_function)
        self._reach = lru_cache(_CACHED_FUNCTIONS)(self._find_reach)
        self._subsystem = lru_cache(_CACHED_FUNCTIONS)(self._find_subsystem)
        self._targets = lru_cache(_CACHED_FUNCTIONS)(self._find_targets)

    def __reduce__(self) -> tuple[Callable[..., "KernelMap"], tuple[object, ...]]:
        return _reopen, (self._paths, self._with_shipped)

    @property
    def identity(self) -> str:
        """Changes when the user's maps do. Empty if there are none."""
        return "".join(f"{file.checksum:08x}" for file in self._own_files)

    def function(self, symbol: str) -> Function | None:
        """What the map knows of a function."""
        return self._function(symbol)

    def call(self, caller: str, callee: str) -> Call | None:
        """The shortest way in which the source lets `caller` be the frame after `callee`."""
        targets = self._targets(callee)
        for hidden, file, keys in self._reach(caller):
            for key, rivals in targets[file]:
                if key in keys:
                    return Call(hidden, len(keys).bit_length(), rivals)
        return None

    def system_call(self, number: int) -> str | None:
        """The source name of the function behind x86-64's system call of this number."""
        found = self._keys(system_call_macro(number))
        return next((file.name(entry) for file, key in found for entry in file.calls(key)), None)

    def similar_names(self, name: str) -> list[str]:
        """The known functions whose name has one character more, less or other than `name`."""
        found = (edit for edit in sorted(set(_edits(name)) - {name}) if self._has(edit))
        return [edit for edit in found if self.function(edit)]

    def file_of(
        self,
        symbol: str,
        neighbours: Sequence[str] = (),
        *,
        module: str | None = None,
        arch: str | None = None,
    ) -> str | None:
        """The source file of a function, or None if the map cannot tell.

        If several files define the name, the architecture, the frames next to it and its module may
        settle which is meant.
        """
        function = self.function(symbol)
        files = _for_architecture(function.files, arch) if function else []
        if len(files) < 2:
            return files[0] if files else None
        nearby = [each.files for each in map(self.function, neighbours) if each]
        tests: list[Callable[[str], bool]] = [
            lambda path: any(path in others for others in nearby),
            lambda path: module in _words(path),
            lambda path: any(_folder(path) == _folder(one) for one, *more in nearby if not more),
        ]
        for test in tests:
            files = list(filter(test, files)) or files
        return files[0] if len(files) == 1 else None

    def subsystem_of(self, path: str) -> Subsystem | None:
        """The section of MAINTAINERS that covers a path, which is relative to its tree."""
        return self._subsystem(path)

    def subsystems(self) -> set[str]:
        """The name of every section of MAINTAINERS."""
        return {section.name for file in self._files for section in file.maintainers.sections}

    def _find_subsystem(self, path: str) -> Subsystem | None:
        found = (file.maintainers.subsystem_of(path) for file in self._files)
        return next(filter(None, found), None)

    @cached_property
    def _files(self) -> list[MapFile]:
        return [*self._own_files, _shipped_file()] if self._with_shipped else self._own_files

    def _keys(self, name: str) -> list[tuple[MapFile, str]]:
        return [(file, key) for file in self._files if (key := file.key(name))]

    def _has(self, symbol: str) -> bool:
        return bool(self._keys(source_name(symbol)))

    def _find_function(self, symbol: str) -> Function | None:
        name = source_name(symbol)
        entries = [file.entry(key) for file, key in self._keys(name)]
        defined = next((entry for entry in entries if entry.files), None)
        if defined is None:
            return None
        return Function(defined.files, defined.linkage, self._popularity(name), self._slots(name))

    def _popularity(self, name: str) -> int:
        return max(file.entry(key).popularity for file, key in self._keys(name))

    def _slots(self, name: str) -> dict[str, int]:
        """Every slot that a function's address is passed on to."""
        sizes: dict[str, int] = {}
        pending = [name]
        while pending:
            for file, key in self._keys(pending.pop()):
                for slot_key in file.slots(key):
                    if (slot := file.name(slot_key)) not in sizes:
                        sizes[slot] = self._popularity(slot)
                        pending.append(slot)
        return sizes

    def _find_targets(self, symbol: str) -> dict[MapFile, list[tuple[str, int | None]]]:
        """In each file, the keys that a caller of the function may name, the most telling first."""
        function = self.function(symbol)
        slots = sorted(function.slots.items(), key=lambda slot: slot[1]) if function else []
        names = [(source_name(symbol), None), *slots]
        return {
            file: [(key, rivals) for name, rivals in names if (key := file.key(name))]
            for file in self._files
        }

    def _find_reach(self, symbol: str) -> list[_Level]:
        keys = dict(self._keys(source_name(symbol)))
        # What a driver calls is defined in the kernel's map, not in its own.
        outside = [
            file.name(callee)
            for file in self._own_files
            if file in keys
            for callee in file.calls(keys[file])
        ]
        levels: list[_Level] = []
        for file in self._files:
            direct = file.calls(keys[file]) if file in keys else ""
            levels += _levels(file, {*direct, *map(file.key, outside)} - {""})
        return sorted(levels, key=lambda level: level.hidden_frames)


@cache
def _shipped_file() -> MapFile:
    return MapFile(SHIPPED)


@cache
def shipped_map() -> KernelMap:
    """The map that comes with the package. Parsers that are given no other share it."""
    return KernelMap()


@lru_cache(maxsize=1)
def _reopen(paths: tuple[Path, ...], shipped: bool) -> KernelMap:
    """A worker process opens the maps once, however many tasks bring them along."""
    return KernelMap(paths, shipped=shipped)


def _levels(file: MapFile, direct: set[str]) -> Iterator[_Level]:
    """A breadth-first search from what a function calls directly."""
    keys, seen = direct, set(direct)
    for hidden in range(_MAX_HIDDEN_FRAMES + 1):
        if hidden:
            keys = set("".join(map(file.frameless_calls, keys))) - seen
            seen |= keys
        if keys:
            yield _Level(hidden, file, "".join(keys))


def _edits(name: str) -> Iterator[str]:
    for at in range(len(name) + 1):
        yield name[:at] + name[at + 1 :]
        for character in _NAME_CHARACTERS:
            yield name[:at] + character + name[at:]
            yield name[:at] + character + name[at + 1 :]


def _for_architecture(files: Sequence[str], arch: str | None) -> list[str]:
    """An architecture's own definition overrides the generic one, and others' do not count."""
    if arch is None:
        return list(files)
    own = [path for path in files if path.startswith(f"arch/{_ARCH_FOLDERS.get(arch, arch)}/")]
    return own or [path for path in files if not path.startswith("arch/")]


def _folder(path: str) -> str:
    return path.rpartition("/")[0]


def _words(path: str) -> tuple[str, ...]:
    """The folders and the stem of a path, spelt as the name of a module would be."""
    return PurePosixPath(path.replace("-", "_")).with_suffix("").parts

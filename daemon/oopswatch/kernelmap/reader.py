"""What the parser asks of the shipped map and the user's maps, read as one."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property, lru_cache
from itertools import chain
from os import PathLike
from os.path import commonprefix
from pathlib import Path
from posixpath import dirname
from typing import NamedTuple

from msgspec import Struct

from oopswatch.kernelmap.maintainers import Subsystem
from oopswatch.kernelmap.mapfile import MapFile
from oopswatch.kernelmap.names import Linkage, Users, is_slot, source_name, system_call_macro

SHIPPED = Path(__file__).with_name("linux.map")

_MAX_HIDDEN_FRAMES = 4
"""How many inlined functions, macros and tail calls may lie between two frames of a stack."""

_CACHED_FUNCTIONS = 4096
_CACHED_CALLERS = 2048
_ARCH_FOLDERS = {"x86_64": "x86", "i386": "x86"}
_VAGUE_WORDS = frozenset({"core", "common", "dev", "drivers", "drv", "lib", "main", "mod"})
_STEM_CHARS = 4
"""Two words are akin if they share so many in a row, as `cfg80211` and `nl80211` do."""


class Function(Struct, frozen=True, gc=False):
    """A function that the map knows."""

    files: tuple[str, ...]
    """Each file that defines a function of this name."""
    linkage: Linkage
    popularity: int
    """The bit length of the number of functions that call it by name: 0 if none does."""
    layers: Mapping[MapFile, Sequence[str]]
    """Its files in each map that defines it: those of drivers, then that of the latest kernel."""
    users: Users
    keys: Sequence[tuple[MapFile, str]]

    @property
    def slots(self) -> list[str]:
        """Where its address is put."""
        return [file.name(slot) for file, key in self.keys for slot in file.slots(key)]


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
        """Lay the maps at `paths` over the shipped one. A whole kernel overrides those before it.

        Raises MapError if one is missing, damaged or too new. The shipped map is opened only
        when it is first needed.
        """
        self._paths = tuple(Path(path).absolute() for path in paths)
        self._with_shipped = shipped
        self._own_files = [MapFile(path) for path in reversed(self._paths)]
        self.function = lru_cache(_CACHED_FUNCTIONS)(self._function)
        self.subsystem_of = lru_cache(_CACHED_CALLERS)(self._subsystem_of)
        self._keys = lru_cache(_CACHED_FUNCTIONS)(self._find_keys)
        self._reach = lru_cache(_CACHED_CALLERS)(self._find_reach)
        self._targets = lru_cache(_CACHED_CALLERS)(self._find_targets)

    def __reduce__(self) -> tuple[Callable[..., "KernelMap"], tuple[object, ...]]:
        return _reopen, (self._paths, self._with_shipped)

    @property
    def identity(self) -> str:
        """Changes when the user's maps do. Empty if there are none."""
        return "".join(f"{file.checksum:08x}" for file in self._own_files)

    def users(self, symbol: str) -> Users:
        """How widely a function is used. One that a map lacks is used by nobody."""
        function = self.function(symbol)
        return function.users if function else Users()

    def call(self, caller: str, callee: str) -> Call | None:
        """The shortest way in which the source lets `caller` be the frame after `callee`."""
        targets = self._targets(callee)
        for hidden, file, keys in self._reach(caller) if any(targets.values()) else ():
            for key, rivals in targets[file]:
                if key in keys:
                    return Call(hidden, len(keys).bit_length(), rivals)
        return None

    def calls_by_pointer(self, symbol: str) -> bool:
        """Whether a function makes any call through a pointer."""
        keys = self._keys(symbol)
        return any(is_slot(file.name(callee)) for file, key in keys for callee in file.calls(key))

    def system_call(self, number: int) -> str | None:
        """The source name of the function behind x86-64's system call of this number."""
        found = self._keys(system_call_macro(number))
        return next((file.name(entry) for file, key in found for entry in file.calls(key)), None)

    def file_of(
        self,
        symbol: str,
        neighbours: Sequence[str] = (),
        *,
        module: str | None = None,
        fellows: Iterable[str] = (),
        arch: str | None = None,
    ) -> str | None:
        """The source file of a function, or None if the map cannot tell.

        If several files define the name, the architecture, the frames next to it and its module may
        settle which is meant. `fellows` are other functions that the module is known to have.
        """
        function = self.function(symbol)
        if function is None or (len(function.files) == 1 and not (module or arch)):
            return function.files[0] if function else None
        layers = self._in_module(symbol, module, fellows) if module else function.layers
        files = for_architecture(self._choose_layer(symbol, layers, neighbours, module), arch)
        if len(files) < 2:
            return files[0] if files else None
        nearby = [each.files for each in map(self.function, neighbours) if each]
        tests: list[Callable[[str], bool]] = [
            lambda path: any(path in others for others in nearby),
            lambda path: module in _words(path),
            lambda path: any(dirname(path) == dirname(one) for one, *more in nearby if not more),
        ]
        for test in tests:
            files = list(filter(test, files)) or files
        return files[0] if len(files) == 1 else None

    def file_like(self, symbol: str) -> str | None:
        """A guess for a function that the map lacks: the file of those that start most like it."""
        name = source_name(symbol)
        shared = {
            other: commonprefix([f"{name}_", f"{other}_"]).lstrip("_").count("_")  # noqa: RUF071
            for file in self._files
            for other in file.around(name)
        }
        most = max(shared.values(), default=0)
        alike = (self.function(other) for other, words in shared.items() if words == most > 0)
        files = Counter(each.files[0] for each in alike if each and len(each.files) == 1)
        return files.most_common(1)[0][0] if len(set(map(dirname, files))) == 1 else None

    def lists_of(self, path: str) -> list[str]:
        """The open mailing lists of every section that covers a path, the most specific first."""
        found = (each for file in self._files for each in file.maintainers.covering(path))
        return list(dict.fromkeys(address for each in found for address in each.lists))

    def subsystems(self) -> set[str]:
        """The name of every section of MAINTAINERS."""
        return {section.name for file in self._files for section in file.maintainers.sections}

    def _subsystem_of(self, path: str) -> Subsystem | None:
        """The section of MAINTAINERS that covers a path, which is relative to its tree."""
        found = (file.maintainers.subsystem_of(path) for file in self._files)
        return next(filter(None, found), None)

    @cached_property
    def _files(self) -> list[MapFile]:
        return [*self._own_files, _shipped_file()] if self._with_shipped else self._own_files

    def _find_keys(self, symbol: str) -> list[tuple[MapFile, str]]:
        name = symbol if is_slot(symbol) else source_name(symbol)
        return [(file, key) for file in self._files if (key := file.key(name))]

    def _function(self, symbol: str) -> Function | None:
        """What the map knows of a function."""
        layers: dict[MapFile, Sequence[str]] = {}
        linkage, popularity, users, has_kernel = Linkage.UNDEFINED, 0, Users(), False
        for file, key in (keys := self._keys(symbol)):
            entry = file.entry(key)
            popularity, users = max(popularity, entry.popularity), max(users, file.users(key))
            if entry.files and not has_kernel:
                layers[file], linkage = entry.files, min(linkage, entry.linkage)
                has_kernel = file.is_kernel
        files = tuple(dict.fromkeys(chain(*layers.values())))
        return Function(files, linkage, popularity, layers, users, keys) if files else None

    def _layers(self, symbol: str) -> Mapping[MapFile, Sequence[str]]:
        function = self.function(symbol)
        return function.layers if function else {}

    def _in_module(
        self, symbol: str, module: str, fellows: Iterable[str]
    ) -> Mapping[MapFile, Sequence[str]]:
        """The layers that a module can be built from. A driver's paths need not name it."""
        others = [each for each in map(self.function, fellows) if each]
        folders = {dirname(path) for each in others for path in each.files}
        return {
            file: paths
            for file, paths in self._layers(symbol).items()
            if not file.is_kernel
            or any(path.endswith(".h") or dirname(path) in folders for path in paths)
            or not _stems(module).isdisjoint(_stems("/".join([symbol, *paths])))
        }

    def _choose_layer(
        self,
        symbol: str,
        layers: Mapping[MapFile, Sequence[str]],
        neighbours: Sequence[str],
        module: str | None,
    ) -> Sequence[str]:
        """The files of the one map that is meant, where drivers and the kernel share a name."""
        if len(layers) < 2:
            return next(iter(layers.values()), ())
        nearby = [self._layers(each) for each in neighbours]
        for file, paths in layers.items():
            folders = {dirname(path) for each in nearby for path in each.get(file, ())}
            if not folders.isdisjoint(map(dirname, paths)):
                return paths
        calls = (self.call(each, symbol) for each in neighbours)
        # A kernel calls a driver only by pointer.
        if not module and any(call and call.rivals is None for call in calls):
            return next((paths for file, paths in layers.items() if file.is_kernel), ())
        return [path for paths in layers.values() for path in paths]

    def _slots(self, symbol: str) -> dict[str, int]:
        """Every slot that a function's address is passed on to, with its popularity."""
        sizes: dict[str, int] = {}
        pending = [symbol] if self.function(symbol) else []
        while pending:
            for file, key in self._keys(pending.pop()):
                for slot in map(file.name, file.slots(key)):
                    if slot not in sizes:
                        sizes[slot] = max(f.entry(k).popularity for f, k in self._keys(slot))
                        pending.append(slot)
        return sizes

    def _find_targets(self, symbol: str) -> dict[MapFile, list[tuple[str, int | None]]]:
        """In each file, the keys that a caller of the function may name, the most telling first."""
        targets: dict[MapFile, list[tuple[str, int | None]]] = {file: [] for file in self._files}
        slots = sorted(self._slots(symbol).items(), key=lambda slot: slot[1])
        for name, rivals in ((symbol, None), *slots):
            for file, key in self._keys(name):
                targets[file].append((key, rivals))
        return targets

    def _find_reach(self, symbol: str) -> list[_Level]:
        keys = dict(self._keys(symbol))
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


@lru_cache(_CACHED_CALLERS)
def _stems(text: str) -> set[str]:
    """The short words of a name or path, and each run of a few characters in the longer ones."""
    words = set(re.findall(r"[^\W_]{2,}", text)) - _VAGUE_WORDS
    return {
        word[at : at + _STEM_CHARS]
        for word in words
        for at in range(max(len(word) - _STEM_CHARS, 0) + 1)
    }


def _levels(file: MapFile, direct: set[str]) -> Iterator[_Level]:
    """A breadth-first search from what a function calls directly."""
    keys, seen = direct, set(direct)
    for hidden in range(_MAX_HIDDEN_FRAMES + 1):
        if hidden:
            keys = set("".join(map(file.frameless_calls, keys))) - seen
            seen |= keys
        if keys:
            yield _Level(hidden, file, "".join(keys))


def for_architecture(files: Sequence[str], arch: str | None) -> list[str]:
    """An architecture's own definition overrides the generic one, and others' do not count."""
    if arch is None:
        return list(files)
    own = [path for path in files if path.startswith(f"arch/{_ARCH_FOLDERS.get(arch, arch)}/")]
    return own or [path for path in files if not path.startswith("arch/")]


def _words(path: str) -> list[str]:
    """The folders and the stem of a path, spelt as the name of a module would be."""
    return path.replace("-", "_").rpartition(".")[0].split("/")

"""Builds a map from source trees."""

import os
import signal
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from oopswatch.kernelmap.extract import ExtractedFile, read_assembly, read_c, read_system_calls
from oopswatch.kernelmap.link import Linker
from oopswatch.kernelmap.maintainers import Section, read_sections
from oopswatch.kernelmap.mapfile import MapError, encode

_READERS = {".c": read_c, ".h": read_c, ".S": read_assembly, ".tbl": read_system_calls}
_SOURCE_SUFFIXES = (".c", ".h", ".S")
_SYSTEM_CALLS = Path("arch/x86/entry/syscalls/syscall_64.tbl")
_USER_SPACE = frozenset({"Documentation", "samples", "scripts", "tools", "usr"})
"""The top folders of a kernel tree whose code is no part of a running kernel."""

_MAX_WORKERS = 8
"""One process links what the workers read, and cannot keep up with more."""
_FILES_PER_TASK = 64


@dataclass(frozen=True)
class Tree:
    """A folder of source: a kernel, or a driver that is built outside one."""

    root: Path
    is_kernel: bool
    sizes: dict[str, int]
    """The bytes in each source file, by its path from the root."""

    @classmethod
    def find(cls, root: Path) -> "Tree":
        """List the source files under `root`. Raises MapError if there are none."""
        if not root.is_dir():
            raise MapError(f"{root} is not a folder. Name a source tree, unpacked.")
        is_kernel = (root / "init" / "main.c").is_file()
        paths = sorted(_source_files(root, _USER_SPACE if is_kernel else frozenset()))
        if not paths:
            raise MapError(f"{root} has no .c, .h or .S files.")
        sizes = {path.relative_to(root).as_posix(): path.stat().st_size for path in paths}
        return cls(root, is_kernel, sizes)


@dataclass(frozen=True)
class BuiltMap:
    """The content of a map file, and how much it describes."""

    content: bytes
    functions: int
    calls: int


def build(trees: Sequence[Tree], on_read: Callable[[int], None] = lambda size: None) -> BuiltMap:
    """The map of the trees. `on_read` is called with the size of each file that has been read."""
    linker = Linker()
    sections: dict[str, Section] = {}
    workers = min(_MAX_WORKERS, os.cpu_count() or 1)
    ignore_ctrl_c = (signal.SIGINT, signal.SIG_IGN)
    pool = ProcessPoolExecutor(workers, initializer=signal.signal, initargs=ignore_ctrl_c)
    try:
        for tree in trees:
            linker.add_tree(_read_tree(tree, pool, on_read))
            if (maintainers := tree.root / "MAINTAINERS").is_file():
                for section in read_sections(_text(maintainers)):
                    sections.pop(section.name, None)
                    sections[section.name] = section
    finally:
        pool.shutdown(cancel_futures=True)
    graph = linker.link(is_whole_kernel=any(tree.is_kernel for tree in trees))
    functions = [node for node in graph.values() if node.files]
    content = encode(graph, list(sections.values()))
    return BuiltMap(content, len(functions), sum(len(node.calls) for node in functions))


def _source_files(root: Path, skipped: frozenset[str]) -> Iterator[Path]:
    for folder, subfolders, names in os.walk(root):
        left_out = skipped if Path(folder) == root else ()
        subfolders[:] = [name for name in subfolders if name[0] != "." and name not in left_out]
        paths = (Path(folder, name) for name in names)
        yield from (path for path in paths if path.suffix in _SOURCE_SUFFIXES and path.is_file())
    if (root / _SYSTEM_CALLS).is_file():
        yield root / _SYSTEM_CALLS


def _read_tree(
    tree: Tree, pool: ProcessPoolExecutor, on_read: Callable[[int], None]
) -> Iterator[tuple[str, ExtractedFile]]:
    paths = [tree.root / path for path in tree.sizes]
    sources = pool.map(_read_file, paths, chunksize=_FILES_PER_TASK)
    for (path, size), source in zip(tree.sizes.items(), sources, strict=True):
        on_read(size)
        yield path, source


def _read_file(path: Path) -> ExtractedFile:
    return _READERS[path.suffix](_text(path))


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="replace")

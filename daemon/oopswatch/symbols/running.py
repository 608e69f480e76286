"""The build ids of the kernel that this machine runs, which most kernels do not print."""

import os
import struct
from dataclasses import replace
from pathlib import Path

from oopswatch.kernel import VMLINUX, Crash
from oopswatch.symbols import rewrite
from oopswatch.symbols.matching import is_same_version

SYSFS = Path("/sys")

_NOTE_HEADER = struct.Struct("=III")
_BUILD_ID_NOTE = (b"GNU\0", 3)


def with_build_ids(crash: Crash) -> Crash:
    """A crash of this machine with the build ids that it lacks, if that very build still runs."""
    running = os.uname()
    if crash.kernel != running.release or not is_same_version(running.version, crash.build or "?"):
        return crash
    # A module from outside the tree may have been rebuilt and loaded again since.
    modules = {frame.module for frame in rewrite.all_frames(crash)}.difference(crash.out_of_tree)
    notes = {VMLINUX: SYSFS / "kernel/notes"} | {
        name: SYSFS / "module" / name / "notes/.note.gnu.build-id"
        for name in modules
        if name and name.replace("_", "").isalnum()
    }
    found = {name: build_id for name, file in notes.items() if (build_id := _build_id_in(file))}
    is_other = crash.build_ids.get(VMLINUX) not in (None, found.get(VMLINUX))
    return crash if is_other else replace(crash, build_ids={**found, **crash.build_ids})


def _build_id_in(file: Path) -> str | None:
    """sysfs gives a bare list of ELF notes, which pyelftools reads only inside an ELF file."""
    try:
        notes = file.read_bytes()
    except OSError:
        return None
    while len(notes) >= _NOTE_HEADER.size:
        name_size, size, kind = _NOTE_HEADER.unpack_from(notes)
        start = _NOTE_HEADER.size + _padded(name_size)
        if (notes[_NOTE_HEADER.size :][:name_size], kind) == _BUILD_ID_NOTE:
            return notes[start : start + size].hex()
        notes = notes[start + _padded(size) :]
    return None


def _padded(size: int) -> int:
    return size + -size % 4

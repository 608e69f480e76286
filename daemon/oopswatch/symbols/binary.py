"""Reads a vmlinux or a module: which build it is, and where its functions are."""

import re
import struct
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from elftools.elf.elffile import ELFFile

_SHF_EXECINSTR = 4
_MAX_BANNER_BYTES = 1024
_RELEASE = re.compile(r"(?:Linux version |vermagic=)([^\s\0]+)")
_VERSION = re.compile(r"\) (#[^\n\0]*)")
_NOT_IN_KALLSYMS = (".L", "$", "L0\1")  # Local labels, and the marks between code and data.


class SymbolsError(Exception):
    """A file's symbols cannot be used. The message is for people."""


class CodeAddress(NamedTuple):
    """A place in a file's code. Each section of a module counts from zero."""

    section: str
    value: int


class FunctionSymbol(NamedTuple):
    """One symbol in code."""

    start: CodeAddress
    size: int
    padded_size: int | None
    """The distance to the next symbol; None for a section's last."""

    def is_printed_as(self, size: int) -> bool:
        """Whether this is the `/0x40` of `f+0x8/0x40`. The kernel counts the padding in."""
        return (
            size >= self.size if self.padded_size is None else size in (self.padded_size, self.size)
        )


@dataclass(frozen=True, eq=False)
class Binary:
    """An ELF file with line numbers."""

    path: Path
    is_module: bool
    release: str | None
    version: str | None
    """A kernel's `#1 SMP ...`."""
    build_id: str | None
    section_sizes: Mapping[str, int]
    """The size of each section with code, in the file's order."""
    functions: Mapping[str, Sequence[FunctionSymbol]]
    """By name, which static functions may share."""


class _Symbol(NamedTuple):
    section: int
    value: int
    size: int
    name: str


def read_binary(path: Path) -> Binary:
    """Read the headers and the symbol table, and none of the debug information."""
    from elftools.elf.elffile import ELFFile  # Slow to import, and most commands open no file.

    try:
        with path.open("rb") as file:
            if file.read(4) != b"\x7fELF":
                raise SymbolsError(f"{path} is not an uncompressed ELF file")
            return _describe(path, ELFFile(file))
    except SymbolsError:
        raise
    except OSError as error:
        raise SymbolsError(f"{path}: {error.strerror}") from error
    except Exception as error:  # A file that is still being linked can fail in any way.
        raise SymbolsError(f"{path} is damaged or incomplete") from error


def _describe(path: Path, elf: "ELFFile") -> Binary:
    if not (elf.has_section(".symtab") and elf.has_section(".debug_line")):
        raise SymbolsError(f"{path} has no debug information (CONFIG_DEBUG_INFO)")
    code = {
        index: section
        for index, section in enumerate(elf.iter_sections())
        if section["sh_flags"] & _SHF_EXECINSTR
    }
    symbols = sorted(_symbols(elf))
    is_module = elf["e_type"] == "ET_REL"
    identity = _modinfo(elf) if is_module else _banner(elf, symbols)
    release, version = _RELEASE.search(identity), _VERSION.search(identity)
    return Binary(
        path=path,
        is_module=is_module,
        release=release[1] if release else None,
        version=version[1] if version and not is_module else None,
        build_id=_build_id(elf),
        section_sizes={section.name: section["sh_size"] for section in code.values()},
        functions=_functions(symbols, {index: section.name for index, section in code.items()}),
    )


def _symbols(elf: "ELFFile") -> Iterator[_Symbol]:
    """The symbol table, unpacked here since pyelftools needs seconds for 100,000 symbols."""
    table = elf.get_section_by_name(".symtab")
    assert table is not None
    names = elf.get_section(table["sh_link"]).data()
    is_wide = elf.elfclass == 64
    layout = ("<" if elf.little_endian else ">") + ("I2xHQQ" if is_wide else "III2xH")
    mask = ~1 if elf["e_machine"] == "EM_ARM" else ~0  # The lowest bit marks Thumb code.
    for name_at, *fields in struct.iter_unpack(layout, table.data()):
        section, value, size = fields if is_wide else (fields[2], *fields[:2])
        name = names[name_at : names.index(0, name_at)].decode(errors="replace")
        if name and not name.startswith(_NOT_IN_KALLSYMS):
            yield _Symbol(section, value & mask, size, name)


def _functions(symbols: list[_Symbol], code: Mapping[int, str]) -> dict[str, list[FunctionSymbol]]:
    functions = defaultdict(list)
    for section, grouped in groupby(symbols, lambda symbol: symbol.section):
        if section in code:
            members = list(grouped)
            starts = dict.fromkeys(symbol.value for symbol in members)
            padded_sizes = {start: following - start for start, following in pairwise(starts)}
            for _, value, size, name in members:
                start = CodeAddress(code[section], value)
                functions[name].append(FunctionSymbol(start, size, padded_sizes.get(value)))
    return dict(functions)


def _modinfo(elf: "ELFFile") -> str:
    section = elf.get_section_by_name(".modinfo")
    return section.data().decode(errors="replace") if section else ""


def _banner(elf: "ELFFile", symbols: list[_Symbol]) -> str:
    """The `Linux version` line; empty for a file that holds debug information alone."""
    banner = next((symbol for symbol in symbols if symbol.name == "linux_banner"), None)
    if banner is None or (section := elf.get_section(banner.section))["sh_type"] == "SHT_NOBITS":
        return ""
    elf.stream.seek(section["sh_offset"] + banner.value - section["sh_addr"])
    return str(elf.stream.read(min(banner.size, _MAX_BANNER_BYTES)).decode(errors="replace"))


def _build_id(elf: "ELFFile") -> str | None:
    for section in elf.iter_sections("SHT_NOTE"):
        for note in section.iter_notes():  # type: ignore[attr-defined]
            if (note["n_name"], note["n_type"]) == ("GNU", "NT_GNU_BUILD_ID"):
                return str(note["n_desc"])
    return None

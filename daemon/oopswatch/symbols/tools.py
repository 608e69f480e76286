"""Asks addr2line or llvm-symbolizer what is at an address."""

import os
import re
import shutil
import subprocess
from collections.abc import Collection, Iterator
from itertools import takewhile
from typing import NamedTuple

from oopswatch.symbols.binary import Binary, CodeAddress, SymbolsError

TIMEOUT_S = 60
"""For one call of a tool: far more than a large vmlinux needs from a cold disk."""

_ADDRESS_LINE = re.compile(r"^0x[0-9a-f]+\n", re.MULTILINE)
_PLACE = re.compile(r"(?P<file>[^?].*):(?P<line>[1-9]\d*)(?: \(discriminator \d+\))?")


class SourceLine(NamedTuple):
    function: str
    file: str
    line: int


Chain = tuple[SourceLine, ...]
"""One address: the innermost inlined function first, the real one last. Empty if unknown."""


def choose_tool(*, for_module: bool) -> str:
    """The tool to run. llvm-symbolizer is quicker, but only addr2line takes a module's section."""
    names = ("addr2line", "llvm-symbolizer") if for_module else ("llvm-symbolizer", "addr2line")
    for name in names:
        if shutil.which(name):
            return name
    raise SymbolsError("neither addr2line nor llvm-symbolizer is on the PATH: install binutils")


def locate(
    binary: Binary, addresses: Collection[CodeAddress]
) -> Iterator[tuple[CodeAddress, Chain]]:
    """Yield each address with its source lines."""
    tool = choose_tool(for_module=binary.is_module)
    if tool == "llvm-symbolizer":
        yield from ((each, ()) for each in addresses if _is_shadowed(binary, each))
        plain = [each for each in addresses if not _is_shadowed(binary, each)]
        yield from _ask([tool, "--output-style=GNU"], binary, plain)
    elif binary.is_module:
        for section in {each.section for each in addresses}:
            within = [each for each in addresses if each.section == section]
            yield from _ask([tool, f"--section={section}"], binary, within)
    else:
        yield from _ask([tool], binary, list(addresses))


def _is_shadowed(binary: Binary, address: CodeAddress) -> bool:
    """Whether a tool that is not told the section could answer for an earlier one of a module."""
    earlier = takewhile(lambda name: name != address.section, binary.section_sizes)
    return binary.is_module and any(address.value < binary.section_sizes[name] for name in earlier)


def _ask(
    command: list[str], binary: Binary, addresses: list[CodeAddress]
) -> Iterator[tuple[CodeAddress, Chain]]:
    if not addresses:
        return
    failure = f"{command[0]} could not read {binary.path}"
    try:
        output = subprocess.run(
            [*command, "-a", "-f", "-i", "-e", binary.path.absolute()],
            input="".join(f"{each.value:#x}\n" for each in addresses),
            # Nothing but the file itself is to be consulted, least of all a debuginfod server.
            env={
                name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") & os.environ.keys()
            },
            capture_output=True,
            errors="replace",
            timeout=TIMEOUT_S,
            check=True,
        ).stdout
    except (OSError, subprocess.SubprocessError) as error:
        raise SymbolsError(failure) from error
    answers = _ADDRESS_LINE.split(output)[1:]
    if len(answers) != len(addresses):
        raise SymbolsError(failure)
    yield from zip(addresses, map(_chain, answers), strict=True)


def _chain(answer: str) -> Chain:
    """Parse a tool's answer, which is pairs of lines: a function, then its `file:line`."""
    lines = answer.splitlines()
    chain: list[SourceLine] = []
    for function, text in zip(lines[::2], lines[1::2], strict=False):
        if place := _PLACE.fullmatch(text):
            chain.append(SourceLine(function, os.path.normpath(place["file"]), int(place["line"])))
        else:
            chain.clear()  # Without its caller, an inlined function's line would be misplaced.
    return tuple(chain)

"""The instruction that a `Code:` line marks, and the address that it touches."""

from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Any, NamedTuple

from oopswatch.kernel.linux.regex import lazy_regex

_X86_MARK = lazy_regex(r"<([0-9a-f]{2})>((?: [0-9a-f]{2}){0,14})")
_ARM64_MARK = lazy_regex(r"\(([0-9a-f]{8})\)")
_OPERAND = lazy_regex(r"(?<!:)\[([^\]]+)\]")
_TERM = lazy_regex(r"(-?) *#?(-?\w+)(?:\*(\d))?")


class Instruction(NamedTuple):
    """In Intel's or Arm's syntax."""

    text: str
    address: int | None
    """Of its memory operand, where the registers tell it."""


def faulting_instruction(
    arch: str | None, code: str, registers: Mapping[str, str]
) -> Instruction | None:
    """None for another architecture, or bytes that are no instruction."""
    if arch in ("x86_64", "i386") and (mark := _X86_MARK.search(code)):
        text = _disassemble(arch, bytes.fromhex(mark[1] + mark[2]))
    elif arch == "arm64" and (mark := _ARM64_MARK.search(code)):
        text = _disassemble(arch, bytes.fromhex(mark[1])[::-1])
    else:
        return None
    return Instruction(text, _address(text, registers)) if text else None


@lru_cache(maxsize=256)
def _disassemble(arch: str, code: bytes) -> str | None:
    for _, _, mnemonic, operands in _disassembler(arch).disasm_lite(code, 0, 1):
        return f"{mnemonic} {operands}".strip()
    return None


@cache
def _disassembler(arch: str) -> Any:
    import capstone  # Late: it takes longer to load than a small log takes to parse.

    if arch == "arm64":
        return capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM)
    mode = capstone.CS_MODE_64 if arch == "x86_64" else capstone.CS_MODE_32
    return capstone.Cs(capstone.CS_ARCH_X86, mode)


def _address(text: str, registers: Mapping[str, str]) -> int | None:
    operand = _OPERAND.search(text)
    if not operand:
        return None
    # The kernel prints r8 as R08.
    values = {name.lower().replace("r0", "r"): value for name, value in registers.items()}
    address = 0
    for sign, term, scale in _TERM.findall(operand[1]):
        if term.lstrip("-")[0].isdigit():
            value = int(term, 0)
        elif term in values:
            value = int(values[term], 16)
        else:
            return None
        address += (-value if sign else value) * int(scale or 1)
    return address % (1 << 64)

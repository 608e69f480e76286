"""What happened, in plain words."""

from collections.abc import Mapping

from oopswatch.kernel.describe.disassemble import Instruction, faulting_instruction
from oopswatch.kernel.lex.classify import address_in
from oopswatch.kernel.linux.arch import ARCHITECTURES
from oopswatch.kernel.linux.regex import lazy_regex

NULL_PAGE_END = 0x10000
"""Nothing is mapped below mmap_min_addr, so such an address is a field of a NULL pointer."""

_KERNEL_HALF = 0xFFFF800000000000

_KASAN_SHADOW_OFFSETS = {each.name: each.kasan_shadow_offsets for each in ARCHITECTURES}

_LIST_POISON_NEXT = 0xDEAD000000000100
_LIST_POISON_PREV = 0xDEAD000000000122
_OLD_LIST_POISON_PREV = 0xDEAD000000000200
"""Before 5.3."""
_LIST_POISON_REACH = 0x200
"""Beyond this lie the poisons of timers and of pages."""
_OBJECT_BYTES = 0x1000
"""How far a field may be from the pointer through which it was reached."""

_POISONS = {
    0x6B6B6B6B6B6B6B6B: "a pointer read from freed memory",
    0x5A5A5A5A5A5A5A5A: "a pointer read from uninitialised memory",
}

_TAINTS = {
    "P": "a proprietary module was loaded",
    "F": "a module was force-loaded",
    "S": "the hardware is out of specification",
    "R": "a module was force-unloaded",
    "M": "a machine check occurred",
    "B": "a bad page or a sanitizer report was seen",
    "U": "user space asked for it",
    "D": "it has oopsed before",
    "A": "an ACPI table was overridden",
    "W": "it has warned before",
    "C": "a staging driver was loaded",
    "I": "it works around a firmware bug",
    "O": "an out-of-tree module was loaded",
    "E": "an unsigned module was loaded",
    "L": "a soft lockup occurred",
    "K": "it was live-patched",
    "X": "its distributor marked it",
    "T": "it was built with structure randomisation",
    "N": "an in-kernel test was run",
    "J": "a debug operation changed a device through fwctl",
}

_SIGNALS = {
    4: " (SIGILL, an illegal instruction)",
    6: " (SIGABRT)",
    8: " (SIGFPE, an arithmetic error)",
    9: " (SIGKILL)",
    11: " (SIGSEGV, a bad memory access)",
}
"""Those that have one number on every architecture."""
_EXIT_CODES = {
    126: ", which a shell gives for a program that cannot be executed",
    127: ", which usually means that a program or a library was not found",
}

_INIT_STATUS = lazy_regex(r"kill init! exitcode=0x([0-9a-f]{1,8})\b")
_BUS_ERROR = (
    "A bus or a device refused the access, though its address is mapped. Often the device is "
    "powered down, or the memory is reserved for firmware."
)
_EXECUTES_DATA = lazy_regex(
    r"execute (?:NX-protected|from non-exec|userspace code)|instruction fetch"
)
_INDIRECT_JUMP = lazy_regex(r"(?:call|jmp) [re]\w+")
_NO_ROOT = (
    "Check `root=`, and that the drivers for the disk and its file system are built in or in the "
    "initramfs. A block device of (0,0) was not found at all."
)
_OUT_OF_MEMORY = (
    "Memory ran out. The task that asked for more is seldom the one that is killed, which is the "
    "one with the most."
)
_ACCESS = lazy_regex(r"(Read|Write) of size (\d+)(?: at addr (\w+))?")
_PLACE = lazy_regex(r"located (\d+ bytes (?:inside|to the \w+) of)\s+(?:(\w+) )?(\d+)-byte region")
_CACHE = lazy_regex(r"belongs to the cache (\S+)")

_FAULTS = frozenset({"gpf", "page-fault", "oops"})
_TRAPS = _FAULTS | {"divide-error", "trap"}


def explain(
    kind: str,
    header: str,
    report: str,
    arch: str | None,
    code: str | None,
    registers: Mapping[str, str],
    tainted: str | None,
) -> str | None:
    """A sentence or three, or None if the report says no more than its title."""
    instruction = faulting_instruction(arch, code, registers) if code and kind in _TRAPS else None
    cause = None
    if kind in _TRAPS and _EXECUTES_DATA.search(report):  # The bytes there are no instruction.
        cause, instruction = _jump_into_data(address_in(header)), None
    elif kind == "gpf" and instruction and _INDIRECT_JUMP.fullmatch(instruction.text):
        cause = "The kernel jumped through a function pointer that holds no valid address."
    elif "external abort" in header:
        cause = _BUS_ERROR
    elif kind in _FAULTS:
        cause = _bad_address(header, instruction, arch, "KASAN" in report)
    elif status := _INIT_STATUS.search(header):
        cause = _exit_of_init(int(status[1], 16))
    elif "Unable to mount root" in header:
        cause = _NO_ROOT
    elif kind == "oom":
        cause = _OUT_OF_MEMORY
    sentences = [
        cause,
        _kasan_access(report) if kind == "kasan" else None,
        f"The faulting instruction is `{instruction.text}`." if instruction else None,
        _taint(tainted) if tainted else None,
    ]
    return " ".join(filter(None, sentences)) or None


def _bad_address(
    header: str, instruction: Instruction | None, arch: str | None, has_kasan: bool
) -> str | None:
    if stated := address_in(header):
        address = int(stated, 16)
    elif instruction and instruction.address is not None:
        if instruction.text.startswith(("call ", "jmp ")) and _is_canonical(instruction.address):
            return f"The function pointer that is stored at {instruction.address:#x} is invalid."
        address = instruction.address
    else:
        return None
    if (has_kasan or address >> 48 == 0xDFFF) and (real := _behind_shadow(address, arch)) >= 0:
        return f"{_meaning(real)} KASAN faulted on its shadow, {address:#x}."
    return _meaning(address)


def _is_canonical(address: int) -> bool:
    """Whether reading it could not have raised a general protection fault."""
    return address >> 47 in (0, 0x1FFFF)


def _jump_into_data(address: str | None) -> str:
    if address and int(address, 16) < NULL_PAGE_END:
        return "The kernel called a function pointer that was NULL."
    place = f" at 0x{address}" if address else ""
    return f"The kernel jumped to non-executable memory{place}, through a bad pointer or return."


def _behind_shadow(address: int, arch: str | None) -> int:
    """The address that this one is the shadow of, or -1."""
    offsets = _KASAN_SHADOW_OFFSETS.get(arch or "x86_64", ())
    real = next(((address - offset) << 3 for offset in offsets if address >= offset), -1)
    # In the kernel's half, only the shadow of that half can be told from other memory.
    return real if real < 1 << 64 and (address < _KERNEL_HALF or real >= _KERNEL_HALF) else -1


def _meaning(address: int) -> str:
    if address < NULL_PAGE_END:
        return f"A NULL pointer was dereferenced at offset {address:#x}."
    if -_OBJECT_BYTES < address - _LIST_POISON_NEXT < _LIST_POISON_REACH:
        return _list_poison(address)
    for poison, meaning in _POISONS.items():
        if 0 <= address - poison < _OBJECT_BYTES:
            return f"The kernel used {meaning} ({address:#x})."
    if address >= (1 << 64) - 4095:
        code = address - (1 << 64)
        return f"An error code, or a field before a NULL pointer, was used as an address ({code})."
    return f"The kernel touched the invalid address {address:#x}."


def _list_poison(address: int) -> str:
    # Fields are aligned, so the low bits tell the two apart. KASAN's shadow drops those bits.
    if address % 4 == _LIST_POISON_PREV % 4 or address == _LIST_POISON_PREV & ~7:
        pointer, offset = "prev", address - _LIST_POISON_PREV if address % 4 else 0
    elif address - _OLD_LIST_POISON_PREV in (0, 8):
        pointer, offset = "prev", address - _OLD_LIST_POISON_PREV
    else:
        pointer, offset = "next", address - _LIST_POISON_NEXT
    place = f", at offset {offset:#x}" if offset else ""
    entry = "a list entry that was already deleted"
    return f"The kernel used the {pointer} pointer of {entry}{place} ({address:#x})."


def _exit_of_init(status: int) -> str:
    """The kernel prints the status as wait() returns it."""
    number, code = status & 0x7F, status >> 8 & 0xFF
    if number:
        return f"Init was killed by signal {number}{_SIGNALS.get(number, '')}."
    return f"Init exited with status {code}{_EXIT_CODES.get(code, '')}."


def _kasan_access(report: str) -> str | None:
    access = _ACCESS.search(report)
    if not access:
        return None
    sentence = f"A {access[1].lower()} of {access[2]} byte{'' if access[2] == '1' else 's'}"
    if place := _PLACE.search(report):
        freed = place[2] == "freed" or "use-after-free" in report[: access.start()]
        where = place[1].replace("inside of", "into")
        sentence += f" went {where} a {'freed ' if freed else ''}{place[3]}-byte object"
        return sentence + (
            f" from the {cache[1]} cache." if (cache := _CACHE.search(report)) else "."
        )
    return f"{sentence} went to {access[3]}." if access[3] else None


def _taint(flags: str) -> str | None:
    reasons = [f"{_TAINTS[flag]} ({flag})" for flag in flags if flag in _TAINTS]
    return f"The kernel is tainted: {', '.join(reasons)}." if reasons else None

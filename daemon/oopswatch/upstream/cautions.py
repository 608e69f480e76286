"""When a report is not for the kernel's developers, and who should get it instead."""

from collections.abc import Iterator

from oopswatch.kernel import Crash, distribution_of
from oopswatch.text import listed


def is_for_upstream(crash: Crash) -> bool:
    """Whether any of the kernel's developers could act on it."""
    return not (crash.hardware_fault or _outside_suspect(crash))


def cautions(crash: Crash) -> Iterator[str]:
    """Sentences that hold for the sender and the reader alike."""
    if crash.hardware_fault:
        yield "This is a fault of the hardware, which its vendor should hear of."
        return
    if module := _outside_suspect(crash):
        yield f"The suspect, {module}, is not part of Linux: its authors should get this report."
        return
    if crash.per_machine:
        yield "This is a fault of one machine. It is a kernel bug only if the hardware is sound."
    if crash.out_of_tree:
        yield (
            f"Modules that are not part of Linux were loaded ({listed(crash.out_of_tree)}). "
            "Their authors should get this report, unless the bug also shows without them."
        )
    if distribution := distribution_of(crash):
        yield (
            f"{distribution.name} built this kernel, and should get this report "
            f"({distribution.tracker}), unless the bug also shows on a recent mainline kernel."
        )


def _outside_suspect(crash: Crash) -> str | None:
    module = crash.suspects[0].module if crash.suspects else None
    return module if module in crash.out_of_tree else None

"""Whether a file is the build that crashed. Another build's line numbers would look as good."""

import re
from collections.abc import Collection

from oopswatch.kernel import VMLINUX, Crash, Frame
from oopswatch.symbols.binary import Binary, FunctionSymbol

_PACKAGE_VERSION = re.compile(r"(?<!\S)\d+\.\d\S*")  # Debian's follows the `#1`.


def candidates(binary: Binary, frame: Frame) -> list[FunctionSymbol]:
    """The functions with the frame's name and size."""
    named = binary.functions.get(frame.function, ())
    return [each for each in named if frame.size is not None and each.is_printed_as(frame.size)]


def difference(binary: Binary, crash: Crash, frames: Collection[Frame]) -> str | None:
    """How the file differs from what the crash, and its frames in this file, show of the build."""
    if binary.release and crash.kernel and binary.release != crash.kernel:
        return f"it is for {binary.release}, not {crash.kernel}"
    if binary.version and crash.build and not is_same_version(binary.version, crash.build):
        return f"it is build {binary.version}, not {' '.join(crash.build.split())}"
    printed_id = crash.build_ids.get(next(iter(frames)).module or VMLINUX)
    if binary.build_id and printed_id and binary.build_id != printed_id:
        return f"its build id is {binary.build_id}, not {printed_id}"
    # A name that is missing proves little: BPF programs and garbled lines have those too.
    known = [frame for frame in frames if frame.function in binary.functions]
    if not known:
        return "it has none of the functions in the trace"
    if resized := next((frame for frame in known if not candidates(binary, frame)), None):
        return f"{resized.function} has another size in it"
    return None


def is_same_version(version: str, printed: str) -> bool:
    """Whether a report's `#1 ...` is this `uname -v`, of which it prints only a part."""
    words = version.split()
    return printed.split()[0] == words[0] and set(_PACKAGE_VERSION.findall(printed)) <= set(words)

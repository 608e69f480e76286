"""What a command's output shows besides crashes: the expected lines, and its last lines."""

import re
from collections import deque
from collections.abc import Sequence

LAST_LINES = 20

MAX_LINE_BYTES = 16 * 1024
"""Of a line that is longer, only this much of its end is sure to be searched."""

_ESCAPE_SEQUENCE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|c)")


class Transcript:
    """Reads the lines of a command's outputs, and keeps only the last few."""

    def __init__(self, expected: Sequence[re.Pattern[str]]) -> None:
        self.missing = list(expected)
        """The patterns that no line has matched."""
        self.last_lines: deque[str] = deque(maxlen=LAST_LINES)
        self._unfinished: dict[str, bytes] = {}

    def feed(self, output: str, data: bytes) -> None:
        """Take the next bytes of the output with this name."""
        *lines, rest = (self._unfinished.get(output, b"") + data).replace(b"\r", b"\n").split(b"\n")
        self._unfinished[output] = rest[-MAX_LINE_BYTES:]
        for line in filter(None, lines):
            self._read(line)

    def close(self) -> None:
        """Read any last line that has no newline, such as a login prompt."""
        for line in filter(None, self._unfinished.values()):
            self._read(line)

    def _read(self, raw: bytes) -> None:
        line = _ESCAPE_SEQUENCE.sub("", raw.decode(errors="replace"))
        if line.strip():
            self.last_lines.append(line)
        self.missing = [pattern for pattern in self.missing if not pattern.search(line)]

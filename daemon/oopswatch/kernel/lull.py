"""Input that a sleeping parser can just as well be given later, and in one piece."""

from oopswatch.kernel.scan.triggers import Triggers

MAX_READS = 32
MAX_READ_BYTES = 2048
"""A larger read is worth parsing by itself."""

_OVERLAP = 32


class Lull:
    """Gathers reads for as long as there is no trigger in them."""

    __slots__ = ("_reads", "_tail", "_triggers")

    def __init__(self, unfinished_line: bytes, triggers: Triggers) -> None:
        self._triggers = triggers
        self._reads: list[bytes] = []
        self._tail = unfinished_line

    def __bytes__(self) -> bytes:
        return b"".join(self._reads)

    def takes(self, data: bytes) -> bool:
        """If not, the lull is over: parse what it has gathered, and then `data`."""
        text = self._tail + data
        if len(data) > MAX_READ_BYTES or len(self._reads) >= MAX_READS or self._triggers.find(text):
            return False
        self._reads.append(data)
        self._tail = text[-_OVERLAP:]
        return True

"""Undo what happened to lines after the kernel printed them: folding, and pstore's parts."""

import re
from dataclasses import replace

from oopswatch.kernel.classify import classify, match_header
from oopswatch.kernel.limits import MAX_EPISODE_LINES, MAX_LINE_BYTES
from oopswatch.kernel.record import Record
from oopswatch.kernel.shapes import Shape

_FOLD_COLUMNS = range(68, 121)
"""Where mail programs and editors fold."""

_REPORT_FRAGMENT = re.compile(
    r".{0,80}\+0x[0-9a-f]+/0x|0x[0-9a-f]{8}|(?:\w{2,8}: ?)?[0-9a-f]{16}\b"
    r"|(?:<?[0-9a-f]{2}>? ){3}|\[\w+[] ]|(?:\d+ )?seconds\."
    r"|\S+\.[chS]:\d|\d+\.\d+\.\d\S* #|#\d|\[#\d|(?:Not t|T)ainted"
)
_LONG_HEADERS = (
    *("INFO: ", "PANIC", "Unable to ", "general protection ", "watchdog: ", "rcu: ", "Kernel "),
    *("mce: ", "UBSAN: ", "rust_kernel: "),
)
_PART = re.compile(r"(\w+#\d+) Part(\d+)")
_PSTORE_FILE = re.compile(r"(?:==> )?\S*dmesg-\S+")


class Unfolder:
    """Joins a line that lost its prefix to the one it was folded from.

    That takes one line of look-ahead, so the latest line is held until the next or a `flush`.
    """

    def __init__(self) -> None:
        self.held: Record | None = None
        self._folding = False

    def push(self, record: Record) -> Record | None:
        """Take a record, and release the one before it unless this one continues it."""
        held, self.held = self.held, record
        if held is None or record.uptime_s is not None or not _has_prefix(held):
            return held
        if not _has_prefix(record):
            record.host = held.host
            if self._continues(held, record):
                self._folding = True
                self.held = _join(held, record)
                return None
        return held

    def flush(self) -> Record | None:
        """Release the held record."""
        held, self.held = self.held, None
        return held

    def _continues(self, held: Record, record: Record) -> bool:
        last = (held.folded[-1] if held.folded else held).raw
        if not record.text or record.text[0] in " \t" or len(held.text) > MAX_LINE_BYTES:
            return False
        if len(last) >= _FOLD_COLUMNS.stop or record.shape is Shape.POWERPC_REGISTERS:
            return False
        if held.may_be_stump and held.uptime_s is None:
            return False
        next_word = record.text.partition(" ")[0]
        had_to_fold = len(last) + 1 + len(next_word) >= _FOLD_COLUMNS.start
        return self._folding or (had_to_fold and _proves_a_fold(held, record))


def may_be_folded_header(record: Record) -> bool:
    """Whether a line that is no header could become one when the next is joined to it."""
    return _has_prefix(record) and record.text.startswith(_LONG_HEADERS)


def _proves_a_fold(held: Record, record: Record) -> bool:
    """On a serial console a line without the prefix is user space's, so it takes more than that."""
    if _REPORT_FRAGMENT.match(record.text) or "kernel:" in held.wrapper:
        return True
    if held.header and not record.header and held.raw.endswith(" "):
        return True
    joined = match_header(f"{held.text} {record.text}")
    return joined is not None and joined is not held.header and not record.header


def _has_prefix(record: Record) -> bool:
    return record.uptime_s is not None or bool(record.caller or record.wrapper.strip("> "))


def _join(first: Record, rest: Record) -> Record:
    space = "" if first.text.endswith((" ", "_")) else " "
    joined = replace(
        first,
        text=first.text + space + rest.text,
        end=rest.end,
        folded=(*first.folded, rest),
        header=None,
        frame=None,
    )
    classify(joined)
    return joined


class PstoreSorter:
    """Puts the parts of a pstore dump in order, and drops what two dumps both hold.

    Part 1 is the newest text, and a panic's dump repeats most of the oops's before it.
    """

    def __init__(self) -> None:
        self.parts: list[tuple[str, int, list[Record]]] = []
        self._size = 0

    def push(self, record: Record) -> list[Record]:
        """Take a record; the parts are released once a line comes that is not of one."""
        if record.shape is Shape.PSTORE_PART and (found := _PART.search(record.text)):
            self.parts.append((found[1], int(found[2][:9]), []))
        elif not self.parts:
            return [record]
        elif record.wrapper.startswith("<") or record.uptime_s is not None:
            self.parts[-1][2].append(record)
        elif record.text.strip() and not _PSTORE_FILE.match(record.text):
            return [*self.flush(), record]
        self._size += 1
        return self.flush() if self._size >= MAX_EPISODE_LINES else []

    def flush(self) -> list[Record]:
        """Release what is held, oldest first."""
        dumps: dict[str, list[Record]] = {}
        for name, _, records in sorted(self.parts, key=lambda part: -part[1]):
            dumps.setdefault(name, []).extend(records)
        self.parts, self._size = [], 0
        seen: set[tuple[float | None, str]] = set()
        kept = []
        for records in sorted(dumps.values(), key=len, reverse=True):
            kept.append([each for each in records if (each.uptime_s, each.text) not in seen])
            seen.update((each.uptime_s, each.text) for each in records)
        kept.sort(key=lambda records: (records and records[0].uptime_s) or 0.0)
        return [record for records in kept for record in records]

"""The ways in which a console damages lines, for the property test and the fuzzer."""

import re

from oopswatch import parse
from tests.kernel.samples import BOOT, log_of, stamped

_TIMESTAMP = re.compile(rb"^\[ *\d+\.\d+\] ?")


def _at_line(change):
    def mutate(lines, chance):
        at = chance.randrange(len(lines))
        lines[at : at + 1] = change(lines[at], chance.randrange(len(lines[at]) + 1), chance)

    return mutate


def _join(lines, chance):
    at = chance.randrange(len(lines))
    lines[at : at + 2] = [b"".join(lines[at : at + 2])]


def _cut_off(lines, chance):
    del lines[chance.randrange(len(lines)) + 1 :]


MUTATIONS = {
    "blank": _at_line(lambda line, at, chance: [line, b""]),
    "drop": _at_line(lambda line, at, chance: []),
    "repeat": _at_line(lambda line, at, chance: [line, line]),
    "split": _at_line(lambda line, at, chance: [line[:at], line[at:]]),
    "split around a blank": _at_line(lambda line, at, chance: [line[:at], b"", line[at:]]),
    "join": _join,
    "cut off": _cut_off,
    "flip": _at_line(lambda line, at, chance: [line[:at] + chance.randbytes(1) + line[at + 1 :]]),
    "lose a byte": _at_line(lambda line, at, chance: [line[:at] + line[at + 1 :]]),
    "lose the start": _at_line(lambda line, at, chance: [line[at:]]),
    "strip the timestamp": _at_line(lambda line, at, chance: [_TIMESTAMP.sub(b"", line)]),
}


def damaged(log, chance):
    """The log after a few mutations, half of the time all among its first lines."""
    lines = log.splitlines()
    split = chance.choice((min(3, len(lines)), len(lines)))
    head, tail = lines[:split], lines[split:]
    for _ in range(chance.randint(1, 4)):
        if head:
            chance.choice(list(MUTATIONS.values()))(head, chance)
    return b"".join(line + b"\n" for line in (*head, *tail))


def hides_the_next(log, intact, chance):
    """Whether an intact sample, printed after the log in that boot or the next, goes unfound."""
    before = log + log_of(chance.choice(([], BOOT)))
    lines = stamped(intact.lines, start_s=chance.choice((41.0, 45.0, 90.0)))
    for crash in parse(before + log_of(lines)):
        if crash.offset >= len(before) and crash.title == intact.title:
            return False
        # A burst of one machine fault is one crash, which starts at the first of its messages.
        is_burst = crash.per_machine and crash.kind == intact.expected.get("kind")
        if is_burst and crash.lines[-1] > before.count(b"\n"):
            return False
    return True

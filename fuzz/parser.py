"""A console: nothing raises, cutting changes nothing, and no crash of the next boot is hidden."""

import json
import random

from oopswatch import Crash, Parser, parse
from tests.kernel.mutations import damaged
from tests.kernel.samples import BOOT, SAMPLES, WARNING, log_of, stamped
from tests.kernel.wrappers import WRAPPERS

TOKENS = (
    *(b"\n", b"\r\n", b"\0", b"\x1b[0m", b"[    1.000000] ", b"[    T1] ", b"[    C0] ", b"<4>"),
    *(b"4,1,1,-;", b"4,1,1,c,caller=T1;", b"Jan  1 00:00:00 host kernel: ", b"Linux version "),
    *(b"BUG: ", b"WARNING: ", b"INFO: ", b"Oops: ", b"Kernel panic - not syncing: ", b"CPU: 1 "),
    *(b"Call Trace:", b"Call trace:", b"RIP: 0010:", b"pc : ", b"Code: ", b" ? ", b"+0x1/0x2"),
    *(b"<IRQ>", b"</TASK>", b"---[ end trace 0 ]---", b"------------[ cut here ]------------"),
    *(b"# Subtest: a", b"ok 1 a", b"Kernel command line: ", b"Panic#1 Part1"),
)
# Short, since the time of a run grows with its lines.
SEEDS = (
    *(log_of(stamped(each.lines[:8] + each.lines[8:][-5:])) for each in SAMPLES),
    *(wrap(each.lines[:5]) for wrap, each in zip(WRAPPERS.values(), SAMPLES, strict=False)),
)
_NEXT_BOOT = log_of([""], BOOT, stamped(WARNING.lines, start_s=7654.321))


def mutate(data, chance):
    """The damage that consoles do, which the fuzzer mixes with its own mutations."""
    return damaged(data, chance)


def check(data):
    log = data + _NEXT_BOOT
    crashes = list(parse(log))
    assert len({crash.offset for crash in crashes}) == len(crashes)
    for crash in crashes:
        assert crash.title
        assert not any("could not read" in problem for problem in crash.problems)
        assert 0 <= crash.offset < len(log)
        assert all(1 <= line <= log.count(b"\n") + 1 for line in crash.lines)
        record = json.loads(json.dumps(crash.to_dict(), allow_nan=False))
        assert Crash.from_dict(record) == crash
    assert any(each.title == WARNING.title for each in crashes if each.offset > len(data))
    assert _final(_in_pieces(log)) == _final(crashes)


def _in_pieces(data):
    chance, parser, start = random.Random(data), Parser(), 0
    while start < len(data):
        end = start + chance.choice((1, 7, 80, 1000))
        yield from parser.feed(data[start:end], 0.0)
        start = end
    yield from parser.close()


def _final(crashes):
    return {crash.offset: crash.to_dict() | {"revision": None} for crash in crashes}

"""What the consoles print: a boot log, and the lab's real reports with a function of their own."""

import random
import re
from pathlib import Path
from typing import NamedTuple

from benchmarks.parser import chatter
from oopswatch import parse
from tests.support.logs import lab_logs

BOOT_LOG = Path(__file__).with_name("boot.log")
"""The serial console of the end-to-end tests' QEMU guest, from the firmware to init."""

_UPTIME = re.compile(rb"(?m)^\[ *(\d+\.\d+)\]")
_PREFIX = re.compile(rb"(?m)^\[ *\d+\.\d+\](\[ *T\d+\])?")
_TASK = re.compile(rb"CPU: \d+ PID: \d+")
_CLOCK = b"[@clock@"
_FUNCTION = b"@function@"
_NUMBERED = re.compile(r"\bbug(\d+)_fn\b")
_END_MARKER = re.compile(rb"---\[ end trace|={60}")


class Report(NamedTuple):
    template: bytes
    has_end_marker: bool

    def numbered(self, number):
        """As a bug of its own, so that its alert can be told from all others."""
        return self.template.replace(_FUNCTION, b"bug%d_fn" % number)


def number_in(title):
    match = _NUMBERED.search(title)
    return match and int(match[1])


def reports():
    """Ten kinds, each with other CPUs' chatter among its lines. One in five has no end marker."""
    found = {log.name: _report_in(log) for log in lab_logs("lab-chatter/smp-0?-*+chatter.log")}
    warning = found["smp-05-warnmsg+chatter.log"].template
    found["smp-05-warnmsg+chatter.log"] = Report(warning[: warning.rindex(_CLOCK)], False)
    return list(found.values())


def warning():
    """A WARNING with nothing among its lines."""
    [log] = lab_logs("lab-chatter/smp-04-warn+chatter.log")
    [crash] = parse(log.read_bytes())
    lines = log.read_bytes().split(b"\n")
    return _with_clock(b"".join(lines[number - 1] + b"\n" for number in crash.lines))


def tangle(cpus=4, warnings=32):
    """WARNINGs of several CPUs at a time, with their lines shuffled together."""
    dice, lines = random.Random(1), warning().splitlines(keepends=True)
    waiting = [
        [_TASK.sub(b"CPU: %d PID: %d" % (number, 400 + number), line) for line in lines]
        for number in range(warnings)
    ]
    printing, printed = [], []
    while waiting or printing:
        while waiting and len(printing) < cpus:
            printing.append(waiting.pop(0))
        printed.append(dice.choice(printing).pop(0))
        printing = [each for each in printing if each]
    return re.sub(rb"(?<=@clock@)\d{3}", b"000", b"".join(printed))


def chatter_blocks(lines_each):
    lines = chatter(2_000_000).splitlines(keepends=True)
    starts = range(0, len(lines), lines_each)
    return [_with_clock(b"".join(lines[start : start + lines_each])) for start in starts]


def boot_blocks(path, lines_each):
    """A log in pieces, each with the uptime at its end."""
    lines = path.read_bytes().rstrip(b"\n").split(b"\n")
    blocks, uptime_s = [], 0.0
    for start in range(0, len(lines), lines_each):
        block = b"\n".join(lines[start : start + lines_each]) + b"\n"
        uptime_s = float([uptime_s, *_UPTIME.findall(block)][-1])
        blocks.append((block, uptime_s))
    return blocks


def stamped(text, uptime_s):
    """With the clock set. Its last three digits count the lines."""
    return text.replace(_CLOCK, b"[%9.3f" % uptime_s)


def _report_in(log):
    data = log.read_bytes()
    [crash] = parse(data)
    text = b"\n".join(data.split(b"\n")[crash.lines[0] - 1 : crash.lines[-1]]) + b"\n"
    template = _with_clock(text.replace(crash.function.encode(), _FUNCTION))
    return Report(template, bool(_END_MARKER.search(text)))


def _with_clock(text):
    numbers = iter(range(1000))
    return _PREFIX.sub(lambda _: _CLOCK + b"%03d]" % next(numbers), text)

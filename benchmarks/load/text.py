"""What the consoles print: chatter, and the lab's real reports with a function of their own."""

import re
from typing import NamedTuple

from benchmarks.parser import chatter
from oopswatch import parse
from tests.support.logs import lab_logs

_PREFIX = re.compile(rb"(?m)^\[ *\d+\.\d+\](\[ *T\d+\])?")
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


def chatter_blocks(lines_each):
    lines = chatter(2_000_000).splitlines(keepends=True)
    starts = range(0, len(lines), lines_each)
    return [_with_clock(b"".join(lines[start : start + lines_each])) for start in starts]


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

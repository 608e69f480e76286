"""Whether any of the parser's regexes takes more than linear time on a hostile line.

python -m benchmarks.patterns

Each sort of line in the fixtures, and each wrapper, is broken off at several places and padded with
what makes a regex backtrack. Exits with 1 if eight times the padding takes over 24 times as long.
"""

import itertools
import re
import sys
import time

from oopswatch import parse
from oopswatch.kernel.limits import MAX_LINE_BYTES
from tests.kernel.samples import SAMPLES
from tests.kernel.wrappers import PREFIXES

LONG = MAX_LINE_BYTES - 400
SHORT = LONG // 8
WORST_RATIO = 24
"""Linear time gives 8, quadratic time 64."""

NEGLIGIBLE_S = 0.003
PADDINGS = (
    *(" ", "\t", "0", "0 ", "a", "a ", "A ", "a.", "a/", "a:1", ".c:1", "/1", "1:11", "-", "#"),
    *(": ", ", ", "(", ") ", "[", "[ 1.0", "<", "> ", "'", " at ", " from ", "ffffffff "),
    *("a+0x1", "+0x1/0x2 ", "\x1b[", "^[[", "_R"),
)
PADDINGS_PER_PLACE = 4


def places():
    """The text before and after each place where padding goes."""
    seen = set()
    for sample in SAMPLES:
        for number, line in enumerate(sample.lines):
            if (sort := re.sub(r"gizmo\w*|[0-9a-f]+", "", line)[:14]) not in seen:
                seen.add(sort)
                before = "".join(f"{each}\n" for each in sample.lines[: min(number, 3)])
                for gap in itertools.islice(re.finditer(r"^|[ :(\[]+|$", line), 8):
                    yield before + line[: gap.end()], line[gap.end() :]
                    yield before + line[: gap.end()], "!"
    for template in PREFIXES.values():
        prefix = template.format(n=1, us=1, s=1.0, tick=1)
        yield from ((prefix[:size], " BUG: x") for size in range(0, len(prefix) + 1, 3))


def seconds(before, padding, size, after, tries=1):
    times = []
    for _ in range(tries):
        start = time.process_time()
        list(parse(before + padding * (size // len(padding)) + after))
        times.append(time.process_time() - start)
    return min(times)


def main():
    paddings, lines, failures = itertools.cycle(PADDINGS), 0, 0
    for before, after in places():
        for padding in itertools.islice(paddings, PADDINGS_PER_PLACE):
            lines += 1
            if seconds(before, padding, LONG, after) < NEGLIGIBLE_S:
                continue
            long, short = (seconds(before, padding, size, after, 3) for size in (LONG, SHORT))
            if long >= NEGLIGIBLE_S and long / short > WORST_RATIO:
                failures += 1
                print(f"{long / short:.0f} times, {long:.3f} s: {before[-60:]!r} + {padding!r}")
        next(paddings)
    print(f"{failures} of {lines} hostile lines took more than linear time")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())

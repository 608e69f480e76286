"""Lines that were shuffled, doubled, folded or printed again give the crash that was printed."""

import quopri
import random

import pytest

from oopswatch import parse
from tests.kernel.samples import (
    OOPS,
    WARNING,
    chatter,
    crashes_in,
    log_of,
    sample,
    stack_of,
    stamped,
)


def essence(crashes):
    return [(each.title, each.pid, each.kernel, stack_of(each)) for each in crashes]


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("report", [OOPS, WARNING], ids=lambda each: each.name)
def test_datagrams_that_came_out_of_order_are_read_by_their_timestamps(report, seed):
    lines, rng = stamped(report.lines), random.Random(seed)
    shuffled = [
        lines[at] for at in sorted(range(len(lines)), key=lambda at: at + rng.uniform(0, 6))
    ]
    [crash] = crashes_in(shuffled)
    assert essence([crash]) == essence(crashes_in(lines))
    assert list(crash.lines) == sorted(crash.lines)


def test_a_first_line_that_is_printed_twice_counts_once():
    header = next(at for at, line in enumerate(OOPS.lines) if line.startswith("BUG:"))
    doubled = crashes_in(OOPS.lines[: header + 1], OOPS.lines[header:])
    assert essence(doubled) == essence(crashes_in(OOPS.lines))


@pytest.mark.parametrize("name", ["architectures/x86_64", "architectures/powerpc", "kinds/panic"])
def test_quoted_printable_mail_is_read(name):
    log = log_of(stamped(sample(name).lines))
    assert essence(parse(quopri.encodestring(log))) == essence(parse(log))


def test_a_line_folded_after_a_hyphen_gets_no_space():
    lines = stamped(sample("kinds/lockdep").lines)
    at = next(at for at, line in enumerate(lines) if "}-{" in line)
    start, _, rest = lines[at].partition("}-{")
    [crash] = crashes_in(lines[:at], [start + "}-", "{" + rest], lines[at + 1 :])
    assert crash.report == crashes_in(lines)[0].report


def test_an_indented_talos_line_keeps_a_warnings_message():
    start = next(at for at, line in enumerate(WARNING.lines) if line.startswith("WARNING:"))
    lines = ["------------[ cut here ]------------", "gizmo: bad ring", *WARNING.lines[start:]]
    [crash] = crashes_in(f" kern: warning: [2026-02-06T01:31:33.7Z]: {each}" for each in lines)
    assert "\ngizmo: bad ring\n" in crash.report


def test_a_lone_header_does_not_take_the_registers_that_an_oops_shows_again():
    def oops(number):
        return [
            f"general protection fault: 0000 [#{number}] SMP",
            f"CPU: {number} PID: 41{number} Comm: sh Not tainted 6.1.0 #1",
            "Hardware name: Gizmo board",
            *registers,
            "Call Trace:",
            " vfs_read+0x10/0x90",
            " entry_SYSCALL_64_after_hwframe+0x10/0x90",
            "Modules linked in:",
            "---[ end trace 0000000000000000 ]---",
        ]

    start = next(at for at, line in enumerate(OOPS.lines) if line.startswith("RIP: 0010"))
    registers = OOPS.lines[start : OOPS.lines.index("Call Trace:")]
    first, second = oops(1), oops(2)
    bug, *_ = crashes_in(
        ["kernel BUG at mm/slub.c:563!"], first[:-1], second[:1], first[-1:], second[1:4],
        registers, second[4:],
    )  # fmt: skip
    assert (bug.title, bug.function, bug.lines) == ("kernel BUG in mm/slub.c", None, (1,))


def test_quoted_printable_escapes_make_no_control_characters():
    start = "[    5.000100] Kernel panic - not syncing: gizmo ".ljust(75, "x")
    [crash] = crashes_in([f"{start}=", "=1B[2J=0Amore=3Dless"])
    assert crash.report.endswith("x=1B[2J=0Amore=less\n")


def test_a_panic_with_no_stack_takes_no_lines_of_a_much_later_crash():
    later = sample("kinds/stack-overflow").lines
    panic = ["Kernel panic - not syncing: Corrupt kernel stack, can't continue."]
    first, second = crashes_in(stamped([*panic, *chatter(150), *later]))
    assert first.lines == (1,)
    assert essence([second]) == essence(crashes_in(later))

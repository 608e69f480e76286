"""Logs as people really send them: folded, reflowed, doubled or damaged."""

import textwrap
from datetime import UTC, datetime

import pytest

from oopswatch.kernel.lex.dates import date_in
from tests.kernel.samples import OOPS, WARNING, crashes_in, sample, stack_of, stamped

SYSLOG = "Mar  5 09:41:07 node7.example.org kernel: "
TASK = "CPU: 1 PID: 412 Comm: gizmod Tainted: G        W  O       6.12.4-gizmo-debug #1"
HEADER = "WARNING: CPU: 1 PID: 412 at drivers/misc/gizmo.c:77 gizmo_poll+0x19/0x40"
REPORTS = [OOPS, WARNING, *map(sample, ["architectures/arm64", "architectures/arm", "kinds/gpf"])]


def wrap(text, width):
    return textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False) or [""]


def folded(lines, width, quote="", end=""):
    pieces = [wrap(line, width) for line in lines]
    return [
        quote + piece + end * (at < len(each))
        for each in pieces
        for at, piece in enumerate(each, 1)
    ]


def cut_by_a_terminal(lines):
    return [line[at : at + 80] for line in lines for at in range(0, len(line), 80)]


def twice(lines):
    return [line for line in lines for _ in range(2)]


CHANGES = {
    "at 64": lambda lines: folded(stamped(lines), 64),
    "at 78": lambda lines: folded(stamped(lines), 78),
    "quoted": lambda lines: folded(stamped(lines), 70, quote="> > "),
    "flowed": lambda lines: folded(stamped(lines), 72, end=" "),
    "without timestamps": lambda lines: folded(lines, 72),
    "after syslog's prefix": lambda lines: folded([SYSLOG + each for each in stamped(lines)], 72),
    "reflowed": lambda lines: folded([" ".join(stamped(lines))], 76, quote="> "),
    "reflowed with caller ids": lambda lines: folded([" ".join(stamped(lines, caller="T1"))], 76),
    "by a terminal": lambda lines: cut_by_a_terminal(stamped(lines)),
    "twice": lambda lines: twice(stamped(lines)),
    "twice, then folded": lambda lines: folded(twice(stamped(lines)), 72),
    "netconsole through syslog": lambda lines: [
        f"Mar  5 09:41:07 node7 4,{n},{40_000_000 + n},-;{line}" for n, line in enumerate(lines)
    ],
}


def facts(crash):
    task = (crash.cpu, crash.pid, crash.comm)
    return crash.title, task, crash.kernel, crash.tainted, stack_of(crash), crash.ambiguous


@pytest.mark.parametrize("change", CHANGES)
def test_what_mail_and_consoles_do_to_lines_changes_no_fact(change):
    for report in REPORTS:
        expected = [facts(each) for each in crashes_in(report.lines)]
        assert [facts(each) for each in crashes_in(CHANGES[change](report.lines))] == expected


@pytest.mark.parametrize(
    "header",
    [
        "NMI watchdog: Watchdog detected hard LOCKUP on cpu 1",
        "Unable to handle kernel NULL pointer dereference at virtual address 0000000000000008",
        "unregister_netdevice: waiting for veth3 to become free. Usage count = 2",
        "Kernel panic - not syncing: VFS: Unable to mount root fs on unknown-block(0,0)",
    ],
)
def test_a_header_is_found_wherever_it_was_folded(header):
    [whole] = crashes_in(stamped([header]))
    words = header.split()
    for at in range(1, len(words)):
        [first] = stamped([" ".join(words[:at])])
        body = [SYSLOG + each for each in stamped([TASK])]
        [crash] = crashes_in([SYSLOG + first, " ".join(words[at:])], body)
        assert crash.title == whole.title


def test_the_excerpt_of_reflowed_mail_has_each_line_once():
    lines = CHANGES["reflowed"](WARNING.lines)
    [crash] = crashes_in(lines)
    assert [line.text for line in crash._excerpt.lines] == lines


def test_a_programs_output_on_a_serial_console_is_not_the_rest_of_a_line():
    lines = stamped(WARNING.lines)
    [crash] = crashes_in([*lines[:5], "executing program", *lines[5:]])
    assert "executing program" not in crash.report


def test_firmware_output_after_a_row_of_registers_is_not_the_rest_of_it():
    lines = stamped(OOPS.lines)
    cut = max(at for at, line in enumerate(lines, 1) if "CR2:" in line and len(line) == 80)
    [plain] = crashes_in(lines[:cut])
    [crash] = crashes_in(lines[:cut], ["Family_Model: 00820f01", "POST: 0x43"])
    assert crash.report == plain.report


def test_a_prompt_after_a_panic_is_no_part_of_its_title():
    panic = "Kernel panic - not syncing: System is deadlocked on memory"
    [crash] = crashes_in(stamped([TASK, panic]), ["Press any key to continue"])
    assert "Press" not in crash.title


def test_recursion_under_a_clock_that_stands_still_keeps_every_frame():
    frames = [" gizmo_walk+0x19/0x40"] * 4
    [crash] = crashes_in(
        f"[    0.000000] {each}" for each in [HEADER, TASK, "Call Trace:", *frames]
    )
    assert stack_of(crash) == ["gizmo_walk"] * 4


def test_a_frame_behind_a_damaged_timestamp_is_kept():
    lines = stamped([HEADER, TASK, "Call Trace:"])
    [crash] = crashes_in([*lines, "[   40.0$3000]  gizmo_ioctl+0x19/0x40"])
    assert stack_of(crash) == ["gizmo_ioctl"]


@pytest.mark.parametrize(
    ("rest", "comm", "kernel", "tainted"),
    [
        ("gizmod Not", "gizmod", None, None),
        ("gizmod Kdump: loaded Not", "gizmod", None, None),
        ("gizmod Tainted: G        W", "gizmod", None, None),
        ("gizmod FTT: 0 0 Tainted: G S    4.19.113+ #1", "gizmod", "4.19.113+", "GS"),
        ("CPU 0/KVM Tainted: G    --L------------    2.6.32 #1", "CPU 0/KVM", "2.6.32", "GL"),
        ("no task has a name as long as this", None, None, None),
    ],
)
def test_a_field_of_the_tasks_line_is_right_or_null(rest, comm, kernel, tainted):
    [crash] = crashes_in(stamped([HEADER, f"CPU: 1 PID: 412 Comm: {rest}"]))
    assert (crash.pid, crash.comm, crash.kernel, crash.tainted) == (412, comm, kernel, tainted)


@pytest.mark.parametrize(
    ("printed", "time"),
    [
        ("Mar  5 09:41:07", "2026-03-05T09:41:07-00:00"),
        ("Dec 31 23:59:59", "2025-12-31T23:59:59-00:00"),
        ("Feb 29 12:00:00", "2024-02-29T12:00:00-00:00"),
    ],
)
def test_a_date_without_a_year_is_the_latest_before_the_log_was_written(printed, time):
    wrapper = f"{printed} node7 kernel: "
    assert date_in(wrapper, datetime(2026, 3, 5, 1, tzinfo=UTC)) == time
    assert date_in(wrapper) is None

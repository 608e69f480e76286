"""One incident is one crash, and what is no incident is none."""

import pytest

from oopswatch.kernel import LiveParser
from tests.kernel.samples import (
    BOOT,
    OOPS,
    WARNING,
    chatter,
    crashes_in,
    log_of,
    sample,
    stack_of,
    stamped,
)

BUG = sample("kinds/bug")
STACK = sample("kinds/panic").lines[1:-2]


def titles(*parts):
    return [each.title for each in crashes_in(*parts)]


@pytest.mark.parametrize(
    ("cause", "reason"),
    [
        ("bug", "Fatal exception in interrupt"),
        ("warning", "kernel: panic_on_warn set ..."),
        ("bug", "Oopsed too often (kernel.oops_limit is 1)"),
        ("warning", "kernel: system warned too often (kernel.warn_limit is 1)"),
        ("stack-overflow", "TASK stack guard hit"),
        ("kasan", "KASAN: panic_on_warn set ..."),
        ("hung-task", "hung_task: blocked tasks"),
        ("soft-lockup", "softlockup: hung tasks"),
    ],
)
def test_a_panic_belongs_to_its_cause(cause, reason):
    cause = sample(f"kinds/{cause}")
    panic = [f"Kernel panic - not syncing: {reason}", *STACK, "Kernel Offset: disabled"]
    [crash] = crashes_in(stamped([*cause.lines, *chatter(20), *panic]))
    assert (crash.title, crash.panicked) == (cause.title, True)


@pytest.mark.parametrize(("clock", "flood"), [(stamped, 600), (list, 150)])
def test_an_oops_keeps_its_panic_though_other_cpus_flood_the_console(clock, flood):
    end = OOPS.lines.index("---[ end trace 0000000000000000 ]---") + 1
    [crash] = crashes_in(clock([*OOPS.lines[:end], *chatter(flood), *OOPS.lines[end:]]))
    assert crash.panicked


def test_each_panic_has_its_own_last_lines():
    panics = [*BUG.lines, *OOPS.lines[-3:]]
    assert [each.report.splitlines() for each in crashes_in(panics, panics)] == [panics] * 2


def test_an_unrelated_panic_is_a_crash_of_its_own():
    panic = sample("kinds/panic")
    assert titles(stamped([*WARNING.lines, *panic.lines])) == [WARNING.title, panic.title]


def test_a_panic_whose_cause_was_missed_says_so():
    [crash] = crashes_in(["Kernel panic - not syncing: Fatal exception"])
    assert "The crash that caused this panic is not in the log." in crash.problems


def test_a_panic_is_known_by_its_last_line_alone():
    panic = sample("kinds/panic")
    [crash] = crashes_in(panic.lines[3:])
    assert (crash.title, crash.panicked, crash.complete) == (panic.title, True, False)


def test_a_panics_last_line_is_no_news_however_late():
    panic = sample("kinds/panic")
    assert titles(panic.lines[:-1], chatter(1200), panic.lines[-1:]) == [panic.title]


def test_a_machine_check_on_two_cpus_is_one_crash():
    check = sample("kinds/machine-check")
    other = [line.replace("CPU 2", "CPU 3") for line in check.lines[:4]]
    assert titles(other, check.lines) == [check.title]


@pytest.mark.parametrize(("function", "count"), [("__fortify_report", 1), ("gizmo_suspend", 2)])
def test_a_fortify_bug_belongs_only_to_its_own_warning(function, count):
    warning = [line.replace("gizmo_suspend", function) for line in WARNING.lines]
    crashes = crashes_in(warning, sample("kinds/fortify").lines)
    assert (len(crashes), crashes[-1].kind) == (count, "fortify")


def test_every_line_printed_twice_is_one_crash():
    assert titles(*([line, line] for line in stamped(BUG.lines))) == [BUG.title]


def test_the_other_cpus_stopping_are_part_of_the_panic():
    panic = sample("kinds/panic")
    stopping = ["SMP: stopping secondary CPUs", "CPU1: stopping", *STACK]
    [crash] = crashes_in(stamped([*panic.lines[:-2], *stopping, *panic.lines[-2:]]))
    assert stack_of(crash) == stack_of(crashes_in(panic.lines)[0])
    assert {"SMP: stopping secondary CPUs", "CPU1: stopping"} <= set(crash.report.splitlines())


@pytest.mark.parametrize("level", ["", "<4>"])
def test_a_replay_by_dmesg_or_from_pstore_is_not_counted_again(level):
    first = stamped(WARNING.lines)
    replay = [level + line for line in first]
    assert titles(first, stamped(chatter(300), 50), ["# dmesg"], replay) == [WARNING.title]


def test_the_same_crash_in_the_next_boot_is_counted():
    boot = [*BOOT, *stamped(OOPS.lines)]
    assert titles(boot, boot) == [OOPS.title] * 2


def test_two_pstore_dumps_of_one_oops_are_one_crash():
    lines = [f"<4>{line}" for line in stamped(OOPS.lines)]
    [crash] = crashes_in(["Oops#1 Part1", *lines[:-3]], ["Panic#2 Part1", *lines])
    assert (crash.title, crash.panicked) == (OOPS.title, True)


def test_each_host_of_a_syslog_file_is_a_console():
    def host(name, lines):
        return [f"Mar  5 09:41:07 {name} kernel: {line}" for line in lines]

    pairs = zip(host("a", BUG.lines), host("b", WARNING.lines), strict=False)
    crashes = crashes_in(*pairs, host("b", WARNING.lines[len(BUG.lines) :]))
    assert [(each.host, each.title, each.ambiguous) for each in crashes] == [
        ("a", BUG.title, False),
        ("b", WARNING.title, False),
    ]


def test_caller_ids_part_two_reports_line_by_line():
    first, second = stamped(BUG.lines, caller="T412"), stamped(WARNING.lines, caller="C0")
    crashes = crashes_in(*zip(first, second, strict=False), second[len(first) :])
    assert [each.report.splitlines() for each in crashes] == [BUG.lines, WARNING.lines]


def test_a_dump_whose_head_was_lost_is_reported():
    [crash] = crashes_in(stamped([*chatter(200), *BUG.lines[3:]]))
    assert (crash.title, crash.complete) == ("unknown crash in gizmo_commit", False)


@pytest.mark.parametrize(
    "lines",
    [
        ["[    0.412000] ACPI BIOS Warning (bug): Incorrect checksum in table [FACP]"],
        ["[    0.100000] [Firmware Bug]: TSC_DEADLINE disabled due to Errata"],
        ["[    0.200000] WARNING: Unprivileged eBPF is enabled with eIBRS on"],
        ["[    9.000000] traps: gizmod[412] general protection fault ip:4005d6 sp:7ffc error:0"],
        ["[    9.000000] gizmod[412]: segfault at 0 ip 00000000004005d6 sp 00007ffc error 4"],
        ["INFO: starting the test", "WARNING: no configuration found", "BUG: see the tracker"],
        ["PANIC: runtime error: index out of range", "goroutine 1 [running]:"],
        ["Mar  5 09:41:07 node7 triage[88]: saw BUG: KASAN: use-after-free in f+0x8/0xb0"],
        ["12,88,40000000,-;BUG: kernel NULL pointer dereference, address: 0000000000000018"],
        ["03-05 09:41:07.123  1201  1201 E BUG     : soft lockup - CPU#1 stuck for 26s! [a:1]"],
        ["# grep -c 'Kernel panic - not syncing: Fatal exception' console.log"],
        ["WARNING: at config.yaml:12 unknown key", "BUG: memory leak in my allocator"],
        ["[    9.000000] BUG: Bad page state: 12 messages suppressed"],
        stamped(["WARNING: The mand mount option is deprecated", "FAULT_INJECTION: now", *STACK]),
        ["WARNING: apt does not have a stable CLI interface.", *stamped(STACK)],
        ["FAULT_INJECTION: forcing a failure.", *STACK],
        ["sysrq: Show backtrace of all active CPUs", "NMI backtrace for cpu 1", *STACK],
    ],
    ids=lambda lines: lines[0][-40:],
)
def test_alarming_words_are_no_crash(lines):
    assert titles(lines) == []


@pytest.mark.parametrize(
    ("last_words", "expected"),
    [
        ([], ["unexpected-reboot"]),
        (["reboot: Restarting system"], []),
        (OOPS.lines, ["page-fault"]),
    ],
)
def test_a_boot_out_of_the_blue(last_words, expected):
    parser = LiveParser(report_reboots=True)
    firmware = [f"memory test {n} passed" for n in range(25)]
    log = log_of(BOOT, stamped([*chatter(200), *last_words]), firmware, BOOT)
    crashes = parser.feed(log) + parser.close()
    assert [each.kind for each in crashes] == expected
    assert all(chatter(200)[-1] in each.report or each.panicked for each in crashes)


def test_an_oops_that_waits_for_another_report_takes_none_of_its_frames():
    sleep = sample("kinds/atomic-sleep")
    frames = [f" net_layer{n}_send+0x10/0x80" for n in range(20)]
    long_stack = [*sleep.lines[:-3], *frames, *sleep.lines[-3:]]
    crashes = crashes_in(stamped([*BUG.lines[:3], *long_stack, *BUG.lines[3:]]))
    alone = crashes_in(BUG.lines) + crashes_in(long_stack)
    assert [stack_of(each) for each in crashes] == [stack_of(each) for each in alone]

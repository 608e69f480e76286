"""No damage to one report, and no repeat, hides a crash."""

import random

import pytest

from oopswatch import Parser, parse
from oopswatch.kernel import Checkpoint, LiveParser
from oopswatch.kernel.describe import fields
from tests.kernel.mutations import damaged, hides_the_next
from tests.kernel.samples import BOOT, OOPS, SAMPLES, WARNING, chatter, crashes_in, log_of, stamped

UNTIL_END_MARKER = OOPS.lines[: [line[:14] for line in OOPS.lines].index("---[ end trace") + 1]
RSS = "BUG: Bad rss-counter state mm:ffff8880 type:MM_ANONPAGES val:1"
LOCKUP = "BUG: workqueue lockup - pool cpus=0 node=0 flags=0x0 nice=0 stuck for 40s!"
PANIC = b"[    5.000000] Kernel panic - not syncing: VFS: Unable to mount root fs"


def elsewhere(lines, function):
    return [line.replace("gizmo_", f"{function}_") for line in lines]


@pytest.mark.parametrize("seed", range(4))
def test_an_intact_report_after_a_damaged_one_is_found(seed):
    chance = random.Random(seed)
    for sample in SAMPLES:
        log = damaged(log_of(stamped(sample.lines)), chance)
        intact = chance.choice((sample, chance.choice(SAMPLES)))
        assert not hides_the_next(log, intact, chance), (sample.name, intact.name)


@pytest.mark.parametrize("first", [stamped(OOPS.lines), OOPS.lines], ids=["one byte", "all"])
@pytest.mark.parametrize("between", [BOOT, []], ids=["next boot", "same boot"])
def test_lost_timestamps_hide_no_later_bug(first, between):
    first = [first[0].removeprefix("["), *first[1:]]
    later = [[*between, *stamped(elsewhere(OOPS.lines, f"bug{n}"), 50 + n)] for n in range(3)]
    assert len({crash.title for crash in crashes_in(first, *later)}) == 4


def test_a_boot_loop_counts_each_turn_and_no_unexpected_reboot():
    parser = LiveParser(report_reboots=True)
    crashes = parser.feed(log_of(BOOT, stamped(UNTIL_END_MARKER, 3.25)) * 5) + parser.close()
    assert ([each.title for each in crashes], parser.replays_dropped) == ([OOPS.title] * 5, 0)


@pytest.mark.parametrize("loader", ["Starting kernel ...", "Booting from Hard Disk..."])
def test_a_boot_loop_with_no_banner_counts_each_turn(loader):
    assert len(crashes_in([loader, *stamped(UNTIL_END_MARKER, 3.25)] * 5)) == 5


def test_a_boot_loader_is_no_sign_of_a_kernel():
    parser = LiveParser()
    parser.feed(b"Starting kernel ...\n")
    assert not parser.saw_boot


def test_a_replay_is_counted_once_even_if_nothing_follows_it():
    parser, report = LiveParser(), stamped(WARNING.lines)
    parser.feed(log_of(report, stamped(chatter(300), 50)))
    assert parser.feed(log_of(["# dmesg"], report)) + parser.tick(5) == []
    assert parser.replays_dropped == 1
    assert (parser.close(), parser.replays_dropped) == ([], 1)


def test_another_report_under_the_same_header_and_timestamp_is_no_replay():
    other = [UNTIL_END_MARKER[0], *elsewhere(UNTIL_END_MARKER[1:], "widget")]
    assert len(crashes_in(stamped(UNTIL_END_MARKER), stamped(other))) == 2


@pytest.mark.parametrize("restart", [False, True])
def test_dmesg_shows_a_replay_with_its_banner_and_it_is_counted_as_dropped(restart):
    boot = log_of(BOOT, stamped([*WARNING.lines, *chatter(300)]))
    parser = LiveParser()
    assert len(parser.feed(boot)) == 1
    if restart:
        parser = LiveParser(start=Checkpoint(len(boot), parser.checkpoint().memory))
    assert parser.feed(b"# dmesg\n" + boot) + parser.close() == []
    assert parser.replays_dropped == 1


def test_a_blank_line_inside_a_split_line_of_code_is_passed_over():
    header = "WARNING: CPU: 1 PID: 412 at a/b.c:310 f+0x9a/0x100"
    [crash] = crashes_in([header, "RIP: 0010:f+0x9a/0x100", "Code: 48 89 e5", "", "0f 0b 90"])
    assert crash.code == "48 89 e5 0f 0b 90"


def test_a_report_that_cannot_be_described_comes_out_raw_and_touches_no_other(monkeypatch):
    log = stamped([*WARNING.lines, *OOPS.lines])
    whole, expected = crashes_in(log)
    read_modules = fields.modules

    def fail_on_warnings(report):
        return 1 / 0 if "WARNING" in report.header.text else read_modules(report)

    monkeypatch.setattr(fields, "modules", fail_on_warnings)
    raw, other = crashes_in(log)
    assert other == expected
    assert (raw.kind, raw.report, raw.lines) == (whole.kind, whole.report, whole.lines)
    assert (raw.complete, whole.function in raw.title) == (False, True)
    assert "ZeroDivisionError" in raw.problems[0]


@pytest.mark.parametrize("second_s", [10.1, 99.0], ids=["one episode", "two episodes"])
def test_two_crashes_on_one_line_have_two_offsets_and_survive_a_restart(second_s):
    log = log_of([stamped([RSS], 10)[0] + stamped([LOCKUP], second_s)[0]], stamped(chatter(2), 99))
    first, second = parse(log)
    assert (first.offset, log[second.offset :][15:].startswith(LOCKUP.encode())) == (0, True)
    parser = LiveParser()
    stored = parser.feed(log)
    start = parser.checkpoint()
    resumed = LiveParser(start=start)
    stored += resumed.feed(log[start.offset :]) + resumed.close()
    assert {each.offset for each in stored} == {first.offset, second.offset}


def test_the_only_crash_on_a_line_has_the_lines_offset():
    [crash] = parse(log_of(["before", "".join(stamped([*chatter(1), RSS]))]))
    assert crash.offset == len("before\n")


def test_a_panic_with_no_newline_is_emitted_and_later_revised():
    parser, before = LiveParser(), log_of(stamped(chatter(500), 1))
    assert parser.feed(before + PANIC, now=10) + parser.tick(11.9) == []
    [first] = parser.tick(parser.deadline)
    assert (first.offset, first.lines, parser.deadline) == (len(before), (501,), None)
    [second] = parser.feed(b" on sda\n", now=20) + parser.close()
    assert (second.offset, second.revision, second.title) == (
        first.offset,
        1,
        f"{first.title} on sda",
    )


def test_its_newline_alone_gives_no_new_revision():
    parser = Parser()
    parser.feed(PANIC)
    assert len(parser.tick(5)) == 1
    assert parser.feed(b"\n", now=6) + parser.close() == []


def test_a_panic_with_no_newline_revises_the_oops_that_caused_it():
    parser = Parser()
    parser.feed(
        log_of(stamped([*UNTIL_END_MARKER, "Kernel panic - not syncing: Fatal exception"]))[:-1]
    )
    [first], [second] = parser.tick(1), parser.tick(60)
    assert (first.panicked, second.panicked, second.offset) == (False, True, first.offset)


@pytest.mark.parametrize("pause_s", [0.1, 5])
def test_an_oops_that_was_cut_off_does_not_swallow_the_next_one_of_its_task(pause_s):
    first = stamped(UNTIL_END_MARKER[:7])
    second = stamped(elsewhere(UNTIL_END_MARKER, "widget"), 40 + pause_s)
    assert len(crashes_in(first, second)) == 2


def test_an_oops_that_lost_its_count_does_not_swallow_the_next_one_of_its_task():
    first = [line for line in UNTIL_END_MARKER[:-1] if "[#" not in line]
    assert len(crashes_in(stamped([*first, *elsewhere(UNTIL_END_MARKER, "widget")]))) == 2


def test_a_header_without_a_timestamp_is_not_the_rest_of_the_line_before():
    rule = stamped(["=" * 66])
    [crash] = crashes_in(rule, ["BUG: KASAN: slab-use-after-free in gizmo_poll+0x20/0x15c"])
    assert crash.kind == "kasan"


def test_a_stray_heading_in_one_report_does_not_retitle_the_next():
    trace = ["Call Trace:", " evict+0x15/0x13b", " do_syscall_64+0x1d/0x153", " </TASK>"]
    end = "---[ end trace 0000000000000000 ]---"
    counter = "RIP: 0010:ext4_evict_inode+0x20/0x15c"
    first = [*WARNING.lines[: WARNING.lines.index("Call Trace:")], counter, *trace, end]
    head = UNTIL_END_MARKER[: UNTIL_END_MARKER.index("Call Trace:")]
    second = [*head, trace[0], " tcp_sendmsg+0x1b/0x14d", *trace[2:], "Modules linked in: a", end]
    assert crashes_in(first, second)[-1].title == OOPS.title

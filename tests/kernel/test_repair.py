"""A character that a serial line drops or changes neither retitles a report nor splits it."""

import pytest

from oopswatch import parse

OOPS = """\
[ 1204.100010] BUG: unable to handle page fault for address: ffff888000001040
[ 1204.100020] #PF: supervisor read access in kernel mode
[ 1204.100030] Oops: 0000 [#1] PREEMPT SMP
[ 1204.100040] CPU: 1 PID: 412 Comm: cat Not tainted 6.1.55 #1
[ 1204.100050] Hardware name: Gizmo board
[ 1204.100060] RIP: 0010:ext4_file_read_iter+0x1c/0x80
[ 1204.100070] RSP: 0018:ffffc900004bfe70 EFLAGS: 00010246
[ 1204.100080] Call Trace:
[ 1204.100090]  <TASK>
[ 1204.100100]  vfs_read+0x2a/0x300
[ 1204.100110]  ksys_read+0x6b/0xf0
[ 1204.100120]  do_syscall_64+0x55/0xb0
[ 1204.100130]  entry_SYSCALL_64_after_hwframe+0x6e/0xd8
[ 1204.100140]  </TASK>
[ 1204.100150] ---[ end trace 0000000000000000 ]---
"""
TITLE = "BUG: unable to handle kernel paging request in ext4_file_read_iter"
STACK = ["vfs_read", "ksys_read", "do_syscall_64", "entry_SYSCALL_64_after_hwframe"]
NOISE = ("Call Trace", "Call Trce")


def crash_with(*edits):
    log = OOPS
    for old, new in edits:
        assert old in log
        log = log.replace(old, new, 1)
    (crash,) = parse(log.encode())
    return crash


def test_a_clean_report_is_left_alone():
    crash = crash_with()
    assert (crash.title, crash.problems, crash.ambiguous) == (TITLE, (), False)


@pytest.mark.parametrize(
    "edit",
    [
        ("to handle", "to hanfle"),
        ("BUG: unable", "BG: unable"),
        ("RIP: ", "RIX: "),
        ("CPU: 1", "cPU: 1"),
        NOISE,
        ("<TASK>", "<TSK>"),
        ("end trace", "e~d trace"),
        ("vfs_read+0x", "vfs_read0x"),
        ("0x6b/0xf0", "0x6b'0xf0"),
        ("ksys_read", "ksys[read"),
        ("0x1c/0x80", "0x1c/080"),
        ("[ 1204.100010]", "[ 1604.100010]"),
        ("[ 1204.100020]", "[ 204.100020]"),
        ("[ 1204.100100]", "[ 9204.100100]"),
        ("[ 1204.100060]", "[ 12p4.100060]"),
        ("[ 1204.100060] ", "[ 1204.100060]!"),
    ],
    ids=lambda edit: edit[1],
)
def test_one_damaged_character_is_repaired_and_reported(edit):
    crash = crash_with(edit)
    assert (crash.title, crash.complete, crash.ambiguous) == (TITLE, True, False)
    assert [frame.function for frame in crash.frames] == STACK
    assert any("repaired" in problem for problem in crash.problems)


def test_a_name_is_respelt_as_the_report_has_it_elsewhere():
    guess = ("<TASK>\n", "<TASK>\n[ 1204.100095]  ? ext4_file_read_iter+0x1c/0x80\n")
    crash = crash_with(("ext4_file", "ext4_fle"), guess)
    assert crash.title == TITLE
    assert crash.problems == ("ext4_fle_read_iter was read as ext4_file_read_iter.",)


def test_on_a_noisy_line_the_map_respells_a_name_that_fits_its_caller():
    crash = crash_with(("ext4_file", "ext4_fkle"), NOISE)
    assert (crash.title, crash.ambiguous) == (TITLE, False)


def test_on_a_clean_line_a_driver_keeps_a_name_that_is_close_to_the_kernels():
    crash = crash_with(("ext4_file", "ext5_file"))
    assert (crash.function, crash.problems) == ("ext5_file_read_iter", ())


def test_a_near_name_that_fits_no_neighbour_is_not_taken():
    crash = crash_with(("ext4_file_read_iter", "tcp_v4_do_rcw"), NOISE)
    assert (crash.function, crash.ambiguous) == ("tcp_v4_do_rcw", True)


def test_a_driver_that_is_named_twice_is_sure_on_a_noisy_line():
    crash = crash_with(("ext4_file_read_iter", "gizmo_read"), ("vfs_read", "gizmo_read"), NOISE)
    assert (crash.function, crash.ambiguous) == ("gizmo_read", False)


def test_a_header_that_is_past_repair_makes_the_crash_ambiguous():
    crash = crash_with(("BUG: unable to handle page", "BG: unble to hndle pge"), NOISE)
    assert (crash.title, crash.ambiguous) == ("Oops in ext4_file_read_iter", True)


def test_a_near_header_without_a_dump_is_no_crash():
    assert not list(parse(b"[ 1.000000] kernel BUG as fs/gizmo.c:12!\n[ 1.100000] Call Trace:\n"))


def test_a_real_pause_still_parts_two_reports():
    crashes = list(parse((OOPS + OOPS.replace("1204.", "1304.").replace("412", "977")).encode()))
    assert [(crash.uptime_s, crash.problems) for crash in crashes] == [
        (1204.10001, ()),
        (1304.10001, ()),
    ]

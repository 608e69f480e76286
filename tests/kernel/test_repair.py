"""A character that a serial line drops or changes neither retitles a report nor splits it."""

import pytest

from oopswatch import parse
from oopswatch.kernel import Doubt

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
WARN = OOPS.replace(
    OOPS[: OOPS.index("[ 1204.100040]")],
    "[ 1204.100030] WARNING: CPU: 1 PID: 412 at fs/gizmo.c:7 ext4_file_read_iter+0x1c/0x80\n",
).replace("ext4_file_read_iter", "gizmo_flush")
KASAN = """\
[ 1174.100000] ==================================================================
[ 1204.100010] BUG: KASAN: slab-use-after-free in gizmo_flush+0x1c/0x80
[ 1204.100020] Write of size 8 at addr ffff888003a41000 by task cat/412
[ 1204.100040] CPU: 1 PID: 412 Comm: cat Not tainted 6.1.55 #1
[ 1204.100080] Call Trace:
[ 1204.100090]  kasan_report+0x1d/0x150
[ 1204.100095]  gizmo_flush+0x1c/0x80
[ 1204.100100]  vfs_read+0x2a/0x300
[ 1204.100130]  entry_SYSCALL_64_after_hwframe+0x6e/0xd8
[ 1204.100150] ==================================================================
"""


def crash_with(*edits, log=OOPS):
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
        ("unable to handle page", "unble to hanfle page"),
        ("to handle page fault", "to hanfle page fult"),
        ("RIP: ", "RIX: "),
        ("RIP: ", "IP: "),
        ("0010:ext4", "0010ext4"),
        ("ext4_file_read", "ext4_file)read"),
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
        ("[ 1204.100060]", "[ 12p4.1000x0]"),
        (
            "1204.100100]  vfs_read+0x2a/0x300\n[ 1204",
            "204.100100]  vfs_read+0x2a/0x300\n[ 204",
        ),
        ("[ 1204.100060] ", "[ 1204.100060]!"),
    ],
    ids=lambda edit: edit[1],
)
def test_a_damaged_line_is_repaired_and_reported(edit):
    crash = crash_with(edit)
    assert (crash.title, crash.complete, crash.ambiguous) == (TITLE, True, False)
    assert [frame.function for frame in crash.frames] == STACK
    assert any("repaired" in problem for problem in crash.problems)


def test_a_counter_without_a_symbol_is_no_damage():
    assert crash_with(("ext4_file_read_iter+0x1c/0x80", "0x0")).problems == ()


def test_a_name_is_respelt_as_the_report_has_it_elsewhere():
    guess = ("<TASK>\n", "<TASK>\n[ 1204.100095]  ? ext4_file_read_iter+0x1c/0x80\n")
    crash = crash_with(("ext4_file", "ext4_fle"), guess)
    assert crash.title == TITLE
    assert crash.problems == ("ext4_fle_read_iter was read as ext4_file_read_iter.",)


def test_on_a_noisy_line_an_unknown_name_is_kept_and_doubted():
    crash = crash_with(("ext4_file", "ext4_fkle"), NOISE)
    assert (crash.function, crash.ambiguous) == ("ext4_fkle_read_iter", True)


def test_on_a_clean_line_a_driver_keeps_a_name_that_is_close_to_the_kernels():
    crash = crash_with(("ext4_file", "ext5_file"))
    assert (crash.function, crash.problems) == ("ext5_file_read_iter", ())


def test_an_intact_name_that_the_map_lacks_is_kept_though_its_caller_calls_a_near_one():
    edit = ("ext4_file_read_iter", "ext4_evict_jnode")
    assert crash_with(edit, ("vfs_read", "evict")).function == "ext4_evict_jnode"


@pytest.mark.parametrize("name", ["ext4_file_read_ite", "ext4_fill_read_iter"])
def test_on_a_clean_line_a_name_that_another_release_may_have_is_kept(name):
    crash = crash_with(("ext4_file_read_iter", name))
    assert (crash.function, crash.problems) == (name, ())


@pytest.mark.parametrize("noise", [(), (NOISE,)], ids=["clean", "noisy"])
@pytest.mark.parametrize(
    ("symbol", "frames"),
    [
        ("acme_rx_done+0x1c/0x80 [acme]", ["? acme_tx_done+0x5/0x80", "? acme_tx_done+0x9/0x80"]),
        ("acme_ring1+0x1c/0x80 [acme]", ["acme_ring0+0x1c/0x80 [acme]"] * 2),
        ("rtl8168_poll+0x1c/0x80 [r8168]", ["__napi_poll+0x2b/0x160"]),
        ("rtl8168_poll+0x1c/0x80", ["__napi_poll+0x2b/0x160"]),
        ("ext4_evict_jnode+0x1c/0x80 [acme]", ["evict+0x2b/0x160"]),
        ("extx_evict_inode+0x1c/0x80", ["extx_drop+0x11/0x60", "evict+0x2b/0x160"]),
    ],
)
def test_a_driver_keeps_its_name(symbol, frames, noise):
    lines = "".join(f"[ 1204.100095]  {frame}\n" for frame in frames)
    edits = ("ext4_file_read_iter+0x1c/0x80", symbol), ("<TASK>\n", f"<TASK>\n{lines}")
    assert crash_with(*edits, *noise).function == symbol.partition("+")[0]


@pytest.mark.parametrize(
    "edit",
    [
        ("gizmo_flush", "gizmo_flsh"),
        ("0010:gizmo_flush", "0010:gizo_flush"),
        ("PID: 412 at", "PID: 4%2 at"),
    ],
    ids=lambda edit: edit[1],
)
def test_a_warning_with_a_damaged_header_or_counter_keeps_its_title_and_stack(edit):
    crash = crash_with(edit, log=WARN)
    assert (crash.title, crash.pid) == ("WARNING in gizmo_flush", 412)
    assert [frame.function for frame in crash.frames] == STACK


def test_two_spellings_that_nothing_decides_between_are_marked():
    assert Doubt.DAMAGED_NAME in crash_with(("gizmo_flush", "gizmo_flash"), log=WARN).doubts


@pytest.mark.parametrize(
    "edit",
    [
        ("after", "aftr"),
        ("after", "af%er"),
        ("slab-", "slab"),
        ("Write", "Wxite"),
        ("Write of", "Writeof"),
        ("in gizmo", "ingizmo"),
        ("gizmo_flush", "gizmo_flus"),
        ("1204.100010", "1204.10001c"),
    ],
    ids=lambda edit: edit[1],
)
def test_a_damaged_kasan_report_keeps_its_title(edit):
    crash = crash_with(edit, log=KASAN)
    assert crash.title == "KASAN: slab-use-after-free Write in gizmo_flush"
    assert crash.problems


def test_an_unknown_word_for_the_bug_is_kept_and_doubted_only_on_a_noisy_line():
    edit = ("slab-use-after-free", "new-kind-of-bug")
    assert crash_with(edit, log=KASAN).problems == ()
    assert Doubt.DAMAGED_HEADER in crash_with(edit, NOISE, log=KASAN).doubts


def test_a_panic_with_a_damaged_reason_is_still_part_of_its_crash():
    panic = "[ 1204.100160] Kernel panic - not syncing: panic_on_warn seR ...\n"
    assert crash_with(log=WARN + panic).panicked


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

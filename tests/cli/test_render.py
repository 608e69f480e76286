from dataclasses import replace

import click

from oopswatch.cli.render import render_crash
from oopswatch.kernel import Crash, Excerpt, ExcerptLine, Frame, Trace, with_excerpt

BARE = Crash(title="WARNING in f", kind="warning", severity="warning")


def text_of(crash, **options):
    return click.unstyle(render_crash(crash, **options))


def test_everything_known_is_shown():
    crash = Crash(
        title="KASAN: use-after-free Read in get",
        kind="kasan",
        severity="error",
        function="get",
        explanation="Freed memory was read.",
        source="vm.log",
        host="vm1",
        uptime_s=12.5,
        comm="init",
        pid=1,
        cpu=0,
        kernel="6.1.0",
        panicked=True,
        ambiguous=True,
        problems=("Two stacks overlap.",),
        frames=(
            Frame("get.isra.0", 0x10, 0x80, module="net"),
            Frame("stale", reliable=False),
            Frame("helper", file="net/a.c", line=7, inline=True),
            Frame("sync", doubtful=True),
        ),
        traces=(Trace("freed by", (Frame("put"),)),),
    )
    owners = [None, 0, 1, None, 1, 0, 1]
    excerpt = Excerpt(tuple(ExcerptLine("text", owner) for owner in owners), ("KASAN", "Mem-Info"))
    assert text_of(with_excerpt(crash, excerpt)).split("\n") == [
        "KASAN: use-after-free Read in get  [error, panicked, ambiguous]",
        "  Freed memory was read.",
        "",
        "  where     vm.log:2, host vm1",
        "  when      12.500 s after boot",
        "  function  get",
        "  task      init, PID 1, CPU 0",
        "  kernel    6.1.0",
        '  removed   3 foreign lines (2 from "Mem-Info")',
        "  problem   Two stacks overlap.",
        "",
        "  Call trace (1 `?` frame not shown)",
        "  > get.isra.0+0x10/0x80 [net]",
        "    helper net/a.c:7 [inline]",
        "    sync  (may belong to another CPU)",
        "",
        "  Freed by",
        "    put",
        "",
    ]


def test_nothing_unknown_is_shown():
    assert text_of(replace(BARE, complete=False)) == "WARNING in f  [warning, cut off]\n"


def test_unreliable_frames_are_shown_when_there_are_no_others():
    assert "  ? guess" in text_of(replace(BARE, frames=(Frame("guess", reliable=False),)))


def test_a_stored_crash_has_no_line_number_in_its_source():
    assert "where     vm.log\n" in text_of(replace(BARE, id="1", source="vm.log", lines=(3,)))


def test_console_text_cannot_command_the_terminal():
    text = "a\x1b]0;title\x07\r\x9b\u202e\udcff"
    crash = replace(
        BARE, title=text, comm=text, report=text, problems=(text,), frames=(Frame(text),)
    )
    shown = text_of(crash, with_report=True)
    assert shown.count(r"a\x1b]0;title\x07\r\x9b\u202e\udcff") == 5
    assert shown.replace("\n", "").isprintable()


def test_the_test_the_place_in_the_tree_and_the_device_are_shown():
    crash = replace(
        BARE, test="generic/475", file="fs/a.c", subsystem="VFS", device="sda", hardware_fault=True
    )
    assert text_of(crash).split("\n")[2:-1] == [
        "  test      generic/475",
        "  file      fs/a.c",
        "  subsystem VFS",
        "  device    sda",
        "  cause     hardware, not the kernel",
    ]


def test_the_faulting_frame_comes_first():
    frames = tuple(map(Frame, ["dump", "report", "f", "main"]))
    crash = replace(BARE, function="f", frames=frames, fault_position=(0, 2))
    assert text_of(crash).endswith(
        "trace\n  > f\n    main\n  Above the first frame: report, dump\n"
    )

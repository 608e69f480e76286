"""Titles, dates, explanations and the record itself."""

import json
from dataclasses import fields
from itertools import chain
from pathlib import Path

import pytest

from oopswatch import Crash, parse
from oopswatch.kernel import Doubt, Frame, Suspect
from oopswatch.kernel.linux.demangle import demangle
from tests.kernel.samples import OOPS, WARNING, crashes_in, log_of, sample, stamped
from tests.kernel.wrappers import BOOT_ID, WRAPPERS
from tests.support.intake import CHATTER, warning


def edited(name, *replacements):
    text = "\n".join(sample(name).lines)
    for old, new in replacements:
        assert old in text
        text = text.replace(old, new)
    [crash] = parse(text)
    return crash


@pytest.mark.parametrize(
    ("printed", "function"),
    [
        ("gizmo_suspend.isra.0.cold", "gizmo_suspend"),
        ("__kmalloc_node_noprof", "gizmo_ioctl"),
        ("_raw_spin_lock_irqsave", "gizmo_ioctl"),
        ("kstrdup", "gizmo_ioctl"),
        ("devm_hwrng_register", "gizmo_ioctl"),
        ("i2c_unregister_device", "gizmo_ioctl"),
        # Machinery is known by whole words.
        ("gizmo_deadlock_check", "gizmo_deadlock_check"),
        ("oopslab_write", "oopslab_write"),
        ("hex_string", "gizmo_ioctl"),
        ("skb_panic", "gizmo_ioctl"),
        ("nla_memcpy", "gizmo_ioctl"),
        ("gizmo_readl", "gizmo_ioctl"),
        ("platform_device_unregister", "gizmo_ioctl"),
    ],
)
def test_the_blamed_function(printed, function):
    assert edited("kinds/warning", ("gizmo_suspend", printed)).function == function


@pytest.mark.parametrize(
    "function",
    [
        *("ice_get_strings", "drm_panic_register", "snd_intel8x0_pcm_pointer", "mlx5e_apply_trap"),
        *("hci_get_dev_info", "drm_atomic_set_crtc_for_connector", "mddev_set_bitmap_ops"),
        *("gizmo_prep_dma_memcpy", "tun_get_user", "hci_codec_list_add", "request_queue_worker"),
        *("gizmo_device_release", "ata_eh_analyze_serror", "dlm_mark_lockres_migrating"),
    ],
)
def test_a_word_of_the_machinery_in_another_sense_is_blamed(function):
    assert edited("kinds/warning", ("gizmo_suspend", function)).function == function


def oops_in(counter, *callers):
    [crash] = crashes_in(
        [
            "general protection fault: 0000 [#1] SMP",
            "CPU: 3 PID: 412 Comm: kworker/3:2 Not tainted 6.1.0 #1",
            f"RIP: 0010:{counter}",
            "Call Trace:",
            *(f" {each}" for each in (*callers, "process_one_work+0x2b/0xb0")),
            " ret_from_fork+0x22/0x30",
            "---[ end trace 0000000000000000 ]---",
        ]
    )
    return crash


@pytest.mark.parametrize("helper", ["hrtimer_active", "tasklet_kill", "napi_disable"])
def test_a_module_is_blamed_for_its_helper_and_shares_no_key_with_other_callers(helper):
    crash = oops_in(f"{helper}+0x2b/0xb0", "gizmo_stop+0x1a/0x90 [gizmo]")
    assert crash.title == "general protection fault in gizmo_stop"
    assert not any(helper in key for key in crash.keys)
    assert oops_in(f"{helper}+0x2b/0xb0", "gizmo_stop+0x1a/0x90").function == helper


def test_a_crash_in_code_without_symbols_says_that_it_names_a_caller():
    assert oops_in("0xffffffffc0a1b2c3", "0xffffffffc0a1b400").problems == (
        "The crash is at 0xffffffffc0a1b2c3, which has no symbol: "
        "process_one_work is only a caller.",
    )
    assert oops_in("0x0").problems == ()


def test_a_system_call_is_named_without_its_wrapper():
    crash = edited("kinds/warning", ("gizmo_suspend", "__x64_sys_mount"))
    assert crash.keys == ("WARNING in sys_mount", "WARNING in __x64_sys_mount")


def test_with_no_function_the_source_path_stands_in():
    [crash] = crashes_in(["kernel BUG at drivers/misc/gizmo.c:212!"])
    assert (crash.title, crash.function) == ("kernel BUG in drivers/misc/gizmo.c", None)


def test_a_title_is_short_ascii_and_free_of_what_varies():
    reason = (
        "gizmo 17 at ffff888004a1c000 from 10.0.0.7 on CPU 3 in gizmo.c:12 \u00e9" + " long" * 40
    )
    [crash] = crashes_in([f"Kernel panic - not syncing: {reason}"])
    assert crash.title.startswith(
        "kernel panic: gizmo NUM at ADDR from IP on CPU in gizmo.c:LINE ?"
    )
    assert len(crash.title) <= 120


@pytest.mark.parametrize(
    ("wrapper", "time"),
    [
        ("console", None),
        ("syslog", None),
        ("rsyslog", "2024-03-05T09:41:07+01:00"),
        ("dmesg -T", "2024-03-05T09:41:00-00:00"),
        ("journalctl -o short-unix", "2024-03-05T08:41:07+00:00"),
        ("journalctl -o json", "2024-03-05T09:41:07+00:00"),
    ],
)
def test_the_time_is_the_logs_own(wrapper, time):
    [crash] = parse(WRAPPERS[wrapper](OOPS.lines))
    assert crash.time == time


def test_the_journal_tells_host_boot_and_uptime():
    [crash] = parse(WRAPPERS["journalctl -o json"](OOPS.lines))
    assert (crash.host, crash.boot_id, crash.uptime_s) == ("node7", BOOT_ID, 40.0)


def test_a_prefix_that_nobody_listed_is_inferred():
    [crash] = crashes_in(f"rack3/board12 #{n} ~ {line}" for n, line in enumerate(OOPS.lines))
    assert crash.report.splitlines() == OOPS.lines


@pytest.mark.parametrize(
    "line",
    [CHATTER, b"WARNING: CPU: 0 PID: 34 at", b"RIP: 0010:cut+0x19/0x40", b" cut+0x19/0x40"],
    ids=["chatter", "header", "register", "frame"],
)
def test_the_stump_of_a_line_is_no_prefix(line):
    reports = b"".join(warning(name) + 3 * CHATTER for name in ("first", "second", "third"))
    for length in range(1, len(line)):
        titles = [crash.title for crash in parse(line[:length] + reports)]
        assert titles[-3:] == ["WARNING in first", "WARNING in second", "WARNING in third"], length


@pytest.mark.parametrize("stump", [b"R", b"BUG", b"gen"])
def test_a_stump_before_a_header_is_no_prefix(stump):
    start = next(n for n, line in enumerate(OOPS.lines) if line.startswith(("BUG", "Oops", "gen")))
    reports = 3 * (log_of(OOPS.lines[start:]) + 3 * CHATTER)
    assert [crash.title for crash in parse(stump + reports)] == 3 * [OOPS.title]


def test_a_line_folded_behind_an_inferred_prefix_is_rejoined():
    log = log_of(f"rack3/board12/ttyUSB0/capture-of-the-nightly-run ~ {x}" for x in WARNING.lines)
    [crash] = parse(log.replace(b"RIP: ", b"RIP:\n"))
    assert crash.report.splitlines() == WARNING.lines


def test_the_lines_around_a_match_of_grep():
    lines = sample("kinds/kasan").lines
    [crash] = crashes_in(f"{n}{'-:'['BUG' in line]}{line}" for n, line in enumerate(lines, 95))
    assert crash.title == sample("kinds/kasan").title


def test_a_header_that_mail_folded_is_still_found():
    task = sample("kinds/hung-task")
    log = log_of(stamped(task.lines)).replace(b"gizmoctl:412 ", b"kworker/u16:3:14123 ")
    assert [each.title for each in parse(log.replace(b" seconds.", b"\nseconds."))] == [task.title]


@pytest.mark.parametrize(
    ("frame", "file", "line"),
    [
        ("gizmo_ioctl (drivers/misc/gizmo.c:12) gizmo", "drivers/misc/gizmo.c", 12),
        ("gizmo_ioctl (gizmo.c:?)", "gizmo.c", None),
        ("gizmo_ioctl (??:?)", None, None),
        ("gizmo_suspend from gizmo_ioctl (gizmo.c:12)", "gizmo.c", 12),
    ],
)
def test_frames_from_decode_stacktrace(frame, file, line):
    printed = next(each for each in WARNING.lines if each.startswith(" gizmo_ioctl"))
    top = edited("kinds/warning", (printed, f" {frame}")).frames[0]
    assert (top.function, top.file, top.line) == ("gizmo_ioctl", file, line)


def test_a_line_cut_by_another_cpu_is_joined_again():
    code = next(line for line in OOPS.lines if line.startswith("Code: 90"))
    pieces = f"{code[:24]}\nbr0: port 2(veth1) entered blocking state\n{code[24:]}"
    crash = edited("architectures/x86_64", (code, pieces))
    assert crash.code == code.removeprefix("Code: ")
    assert crash.report.splitlines() == OOPS.lines


@pytest.mark.parametrize(
    ("address", "kernel", "explanation"),
    [
        ("dead000000000122", "SMP", "The kernel used the prev pointer of a list entry that was"),
        ("fffffffffffffff4", "SMP", "An error code, or a field before a NULL pointer, was used"),
        (
            "ffffed1000943802",
            "SMP KASAN",
            "The kernel touched the invalid address 0xffff888004a1c010",
        ),
        ("ffffed1000943802", "SMP", "The kernel touched the invalid address 0xffffed1000943802."),
        (
            "ffffc90040000148",
            "SMP KASAN",
            "The kernel touched the invalid address 0xffffc90040000148.",
        ),
    ],
)
def test_what_an_address_means(address, kernel, explanation):
    crash = edited("kinds/page-fault", ("6b6b6b6b6b6b6b6b", address), ("] SMP", f"] {kernel}"))
    assert crash.explanation.startswith(explanation)


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("_RNvNtCs1a2b3c_4core9panicking9panic_fmt", "core::panicking::panic_fmt"),
        ("_RNvMCs4d5e6f_5gizmoNtB2_4Ring3pop", "<gizmo::Ring>::pop"),
        ("_RNvNtCs1a2b3c_4core9panic", "_RNvNtCs1a2b3c_4core9panic"),
        ("_RNvB_3pop", "_RNvB_3pop"),
        ("gizmo_ioctl", "gizmo_ioctl"),
    ],
)
def test_rust_names_are_demangled_or_left_alone(symbol, name):
    assert demangle(symbol) == name


def test_the_record_survives_json_and_a_later_releases_fields():
    [crash] = parse(log_of(sample("kinds/kasan").lines), source="vm1")
    record = json.loads(json.dumps(crash.to_dict()))
    assert Crash.from_dict(record | {"added_later": 1}) == crash


def test_text_is_taken_as_well_as_bytes():
    assert list(parse("\n".join(WARNING.lines))) == crashes_in(WARNING.lines)


@pytest.mark.parametrize("taint", ["Not tainted", "Tainted: G             L     "])
def test_a_release_need_not_be_a_number(taint):
    task = f"CPU: 1 UID: 0 PID: 412 Comm: gizmod {taint} syzkaller #0 PREEMPT(full)"
    [crash] = crashes_in(["kernel BUG at drivers/misc/gizmo.c:212!", task])
    assert (crash.comm, crash.kernel, crash.build) == ("gizmod", "syzkaller", "#0 PREEMPT(full)")


def test_the_manual_describes_every_field_and_doubt():
    manual = (Path(__file__).parents[2] / "docs/crash-record.md").read_text()
    records = Crash(title="", kind="", severity="error").to_dict(), Frame.__struct_fields__
    names = [*chain(*records), *(each.name for each in fields(Suspect)), *Doubt]
    assert [name for name in names if f"`{name}`" not in manual] == []


def test_registers_that_are_printed_again_after_the_end_add_no_frame():
    (crash,) = parse(
        "Oops: 0011 [#2] SMP\nCPU: 0 PID: 7 Comm: sh Tainted: G D 6.1.0 #1\n"
        "RIP: 0010:0xffffc90001cdff58\nRSP: 0018:ffffc90000013e00 EFLAGS: 00010246\n"
        "Call Trace:\n <TASK>\n ? gizmo_poll+0x10/0x90\n </TASK>\n"
        "---[ end trace 0000000000000000 ]---\nRIP: 0010:first_oops+0x19/0x40\n"
    )
    assert "first_oops" in crash.report
    assert [each.function for each in crash.frames] == ["gizmo_poll"]


IN_AN_OOPS = ("oops_end", "page_fault_oops", "exc_page_fault", "asm_exc_page_fault", "gizmo_poll")


def test_a_cpu_that_is_stuck_in_an_oops_is_blamed_on_what_faulted():
    stack = ("memchr", *IN_AN_OOPS, "asm_common_interrupt", "cpuidle_enter", "do_idle")
    (crash,) = parse(
        "rcu: INFO: rcu_preempt detected stalls on CPUs/tasks:\nNMI backtrace for cpu 1\n"
        "CPU: 1 PID: 0 Comm: swapper/1 Tainted: G D 6.9.7 #1\nCall Trace:\n"
        + "".join(f" {each}+0x10/0x90\n" for each in stack)
    )
    assert crash.function == "gizmo_poll"


def test_a_guess_is_never_the_code_that_prints_the_oops():
    (crash,) = parse(
        "BUG: unable to handle page fault for address: ffffc90001cdff58\nOops: 0011 [#1] SMP\n"
        "CPU: 0 PID: 7 Comm: sh Not tainted 6.6.0 #1\nRIP: 0010:0xffffc90001cdff58\nCall Trace:\n"
        + "".join(
            f" ? {each}+0x10/0x90\n" for each in (*IN_AN_OOPS[:-1], "ksys_read", "gizmo_poll")
        )
    )
    assert (crash.function, crash.doubts[-1]) == ("gizmo_poll", Doubt.GUESSED_FUNCTION)

"""Forms that people post, and that the newest kernels print."""

import pytest

from oopswatch import parse
from oopswatch.kernel import Doubt, TooLargeError, stacks_of
from oopswatch.kernel.stream import line_order
from tests.support.reports import warning_text

CUT = "------------[ cut here ]------------\n"
TASK = "CPU: 1 PID: 412 Comm: sh Not tainted 6.1.0 #1\nHardware name: Gizmo board\n"
END = "---[ end trace 0000000000000000 ]---\n"
SYSCALL = "vfs_read ksys_read do_syscall_64 entry_SYSCALL_64_after_hwframe"
KTHREAD = "kthread ret_from_fork"


def trace(functions, heading="Call Trace:"):
    frames = (each.partition("[") for each in functions.split())
    return f"{heading}\n" + "".join(f" {f}+0x10/0x90{b and ' '}{b}{m}\n" for f, b, m in frames)


def body(function="gizmo_poll", callers=SYSCALL):
    return f"{TASK}RIP: 0010:{function}+0x9a/0x100\n{trace(callers)}"


def warned(header=None, function="gizmo_poll", callers=SYSCALL):
    """From the header on, which may be given another form."""
    _, usual, rest = warning_text(function, callers.split()).split("\n", 2)
    return f"WARNING: {header}\n{rest}" if header else f"{usual}\n{rest}"


def stamped(log, at=41):
    return "".join(f"[{at:5}.{n:06}] {line}\n" for n, line in enumerate(log.splitlines(), 100))


def only(log):
    (crash,) = parse(log)
    return crash


def functions(crash):
    return " ".join(frame.function for frame in crash.frames)


@pytest.mark.parametrize(
    "header",
    [
        "CPU: 0 PID: 34 at mm/util.c:670 __kvmalloc_node_noprof+0x19/0x40",
        "mm/slub.c:6946 at __kvmalloc_node_noprof+0x19/0x40, CPU#0: busybox/34",
    ],
)
def test_a_warning_keeps_its_title_in_the_newer_header(header):
    log = warned(header, function="__kvmalloc_node_noprof", callers=f"gizmo_load {SYSCALL}")
    assert only(log).keys == ("WARNING: kmalloc bug in gizmo_load",)


@pytest.mark.parametrize("task", ["backup/412", "sh/9"])
def test_a_warning_without_its_file_is_one_bug_for_all_tasks(task):
    log = warned(f"at gizmo_poll+0x19/0x40, CPU#0: {task}").replace("34", task.split("/")[1])
    assert only(log).title == "WARNING in gizmo_poll"


@pytest.mark.parametrize("between", ["\n", ""])
def test_a_header_that_a_console_prints_again_is_one_crash(between):
    header = "[   41.000000] BUG: kernel NULL pointer dereference, address: 0000000000000010\n"
    cut_short = f"{header[:-9]}{between}** replaying previous printk message **\n"
    crash = only(cut_short + header + stamped(f"Oops: 0000 [#1] SMP\n{body()}{END}"))
    assert (crash.function, crash.problems) == ("gizmo_poll", ())


@pytest.mark.parametrize("kind", ["array index out of bounds", "shift out of bounds"])
def test_a_trapping_ubsan_is_titled_as_a_printing_one(kind):
    die = "Oops: invalid opcode: 0000 [#1] SMP\n"
    crash = only(f"UBSAN: {kind} at gizmo_poll+0x9a/0x100\n{die}{body()}{END}")
    title = f"UBSAN: {kind.replace(' ', '-')} in gizmo_poll"
    assert (crash.title, crash.kind, crash.problems) == (title, "ubsan", ())


def test_a_message_that_starts_with_bug_belongs_to_its_warning():
    crash = only(stamped(f"{CUT}BUG: the ring was not set!\n{warned()}"))
    assert (crash.severity, crash.message) == ("warning", "BUG: the ring was not set!")


def test_a_wrapped_message_stays_with_its_warning():
    lines = stamped(f"{CUT}gizmo: the range is\n{warned()}").splitlines(keepends=True)
    assert "[1, 0]" in only("".join([*lines[:2], "backwards: [1, 0]\n", *lines[2:]])).message


def test_the_unwinders_complaint_in_a_trace_is_no_crash():
    complaint = "WARNING: kernel stack frame pointer at 00000000 in sh:412 has bad value 00000000\n"
    log = warned().replace(" ksys_read", f"{complaint} ksys_read")
    assert only(log).title == "WARNING in gizmo_poll"


@pytest.mark.parametrize("reason", ["kernel stack overflow", "Kernel stack overflow"])
def test_a_clean_panic_is_not_repaired(reason):
    crash = only(f"Kernel panic - not syncing: {reason}\n")
    assert crash.title == "kernel panic: kernel stack overflow"
    assert Doubt.REPAIRED not in crash.doubts


def test_a_vendors_trace_heading_is_left_as_it_is():
    frames = "libcfs_call_trace[libcfs] lbug_with_loc[libcfs] gizmo_lock[gizmo] " + KTHREAD
    crash = only(trace(frames, "Call Trace TBD:") + "Kernel panic - not syncing: LBUG\n")
    assert (crash.function, crash.ambiguous) == ("gizmo_lock", False)
    assert "Call Trace TBD:" in crash.report


BT = """\
PID: 412      TASK: ffff888275a89a00  CPU: 3    COMMAND: "gizmod"
 #0 [ffff88827ed03838] {} at ffffffff8021cc8e
 #1 [ffff88827ed03890] page_fault at ffffffff80c012c5
    [exception RIP: gizmo_poll+109]
    RIP: ffffffff809a0f3d  RSP: ffff88827ed03940  RFLAGS: 00010206
    RAX: 0000000000000005  RBX: ffff88822e0f4480  RCX: 0000000000000003
 #2 [ffff88827ed03948] gizmo_read at ffffffff8085445c [gizmo]
"""


def test_the_backtrace_of_the_task_that_crashed_is_read_from_the_debugger():
    crash = only(BT.format("crash_kexec"))
    assert (crash.title, crash.cpu, crash.pid, crash.comm) == (
        "Oops in gizmo_poll",
        3,
        412,
        "gizmod",
    )
    assert [(each.function, each.module) for each in stacks_of(crash).frames] == [
        ("gizmo_poll", None),
        ("gizmo_read", "gizmo"),
    ]
    assert not list(parse(BT.format("crash_nmi_callback")))


def test_a_backtrace_of_an_oops_in_the_log_is_that_oops():
    assert only(f"Oops: 0000 [#1] SMP\n{body()}{END}{BT.format('die')}").function == "gizmo_poll"


@pytest.mark.parametrize(
    "wrap",
    [
        stamped,
        lambda log: "".join(f"Mar 03 14:14:04 db1 kernel: {each}\n" for each in log.split("\n")),
    ],
    ids=["by its clock", "within one second"],
)
def test_a_log_with_its_newest_line_first_is_turned_round(wrap):
    lines = wrap(CUT + warned().rstrip()).splitlines(keepends=True)
    crash, usual = (
        only("".join([wrap("chatter").replace("41.", "42."), *reversed(lines)])),
        only("".join(lines)),
    )
    assert (crash.title, crash.frames, crash.report) == (usual.title, usual.frames, usual.report)
    assert crash.lines == tuple(range(2, len(lines) + 2))


@pytest.mark.parametrize("runs", [20, 150])
def test_a_list_of_earlier_runs_does_not_turn_a_log_round(runs):
    listed = "".join(f"{n // 60:02}:{n % 60:02}:00 passed\n" for n in range(runs, 0, -1))
    log = stamped(CUT + warned())
    assert only(listed + log).frames == only(log).frames


def test_a_reversed_log_that_is_too_large_to_hold_is_refused(monkeypatch):
    monkeypatch.setattr(line_order, "MAX_REVERSED_BYTES", 100)
    with pytest.raises(TooLargeError, match="tac"):
        list(parse("".join(reversed(stamped(warned()).splitlines(keepends=True)))))


def test_the_first_lines_of_a_report_quoted_again_are_no_second_crash():
    log = stamped(warned())
    assert only(log + "prose\n" * 60 + log[: log.index("RIP")].rpartition("\n")[0] + "\n").complete


@pytest.mark.parametrize("prefix", ["22150.607350:   <2> ", "   [   44.500687] [     T13] "])
def test_further_prefixes(prefix):
    crash = only("".join(f"{prefix}{line}\n" for line in warned().splitlines()))
    assert functions(crash) == SYSCALL


def test_a_bare_protection_fault_and_a_tests_own_bug_are_found():
    assert (
        only(f"general protection fault:\n{body()}").title
        == "general protection fault in gizmo_poll"
    )
    log = f"BUG at xa_check:57\n{TASK}{trace('dump_stack_lvl xa_check[test] ' + SYSCALL)}"
    assert only(log).title == "BUG in xa_check"


def test_the_offset_of_the_program_counter_settles_whose_stack_it_is():
    def head(cpu, offset):
        return (
            f"watchdog: BUG: soft lockup - CPU#{cpu} stuck for 26s! [fio:{cpu}0]\n",
            f"CPU: {cpu} PID: {cpu}0 Comm: fio Not tainted 6.5.0 #1\n"
            "pstate: 60400009 (nZCv daif +PAN -UAO -TCO -DIT -SSBS BTYPE=--)\n"
            f"pc : d_alloc_parallel+{offset}/0x520\nsp : ffff800082f89d50\n",
        )

    def stack(offset, callers):
        return f"Call trace:\n d_alloc_parallel+{offset}/0x520\n" + trace(callers, "")[1:]

    (one, one_state), (other, other_state) = head(1, "0x204"), head(2, "0x17c")
    first, second = parse(
        stamped(
            one + other + one_state + other_state
            + stack("0x17c", "path_openat __arm64_sys_openat invoke_syscall el0t_64_sync")
            + stack("0x204", "walk_component __arm64_sys_newfstatat invoke_syscall el0t_64_sync")
        )
    )  # fmt: skip
    assert [(each.cpu, each.frames[0].offset) for each in (first, second)] == [
        (1, 0x204),
        (2, 0x17C),
    ]


def test_an_interrupted_function_is_in_its_stack():
    interrupted = "RIP: 0010:cpuidle_enter_state+0xc8/0x430\n"
    log = warned(
        callers="call_timer_fn asm_sysvec_apic_timer_interrupt do_idle secondary_startup_64"
    )
    crash = only(log.replace(" do_idle", f"{interrupted} do_idle"))
    assert "timer_interrupt cpuidle_enter_state do_idle" in functions(crash)


def test_a_fault_while_an_oops_prints_is_part_of_it():
    def oops(number, callers):
        header = "BUG: unable to handle page fault for address: 0000000000019a18\n"
        return f"{header}Oops: 0000 [#{number}] SMP\n{body(callers=callers)}"

    log = oops(1, "gizmo_read") + oops(2, f"page_fault_oops gizmo_read {SYSCALL}") + END
    assert only(stamped(log)).function == "gizmo_poll"


def test_a_stall_names_the_stalled_cpu_and_blames_no_bystander():
    rest = (
        "rcu: \t4-....: (0 ticks this GP) idle=c48/0/0x0\n(detected by 7, t=14522 jiffies, g=1)\n"
        f"NMI backtrace for cpu 1\n{body('rcu_core', 'do_idle secondary_startup_64')}"
    )
    crash = only(
        stamped("rcu: INFO: rcu_preempt detected stalls on CPUs/tasks:") + stamped(rest, 80)
    )
    assert (crash.title, crash.cpu, crash.pid) == ("INFO: rcu detected stall", 4, None)


LOCKUP = "watchdog: BUG: soft lockup - CPU#1 stuck for 26s! [sh:412]\n"
HUNG = "INFO: task sh:412 blocked for more than 122 seconds.\ntask:sh state:D stack:0 pid:412\n"
SLEEP = "BUG: sleeping function called from invalid context at mm/slab.h:7\n"


@pytest.mark.parametrize(
    ("log", "blamed"),
    [
        (LOCKUP + body("gizmo_pick", f"__schedule schedule worker_thread {KTHREAD}"), "gizmo_pick"),
        (
            LOCKUP + body("gizmo_rx", f"gizmo_poll __napi_poll napi_threaded_poll {KTHREAD}"),
            "gizmo_poll",
        ),
        (HUNG + trace(f"__schedule schedule_preempt_disabled {KTHREAD}"), "kthread"),
        (SLEEP + TASK + trace(f"dump_stack of_node_put gizmo_probe {KTHREAD}"), "gizmo_probe"),
        (SLEEP + TASK + trace(f"dump_stack idr_alloc gizmo_probe {KTHREAD}"), "gizmo_probe"),
        (f"Oops: 0000 [#1]\n{body('percpu_counter_add_batch', 'gizmo_count')}", "gizmo_count"),
    ],
)
def test_no_dispatcher_entry_point_or_helper_is_blamed(log, blamed):
    assert only(log).function == blamed


def test_a_lockup_that_is_only_announced_again_has_its_tasks_title():
    first, again = parse(stamped(LOCKUP + body()) + stamped(LOCKUP, 63))
    assert (again.title, again.doubts[-1]) == (first.title, Doubt.BORROWED_TITLE)


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        ("BUG: scheduling while atomic: Web Content/2247/0x00000002\n", {"comm": "Web Content"}),
        ("watchdog: CPU1: Watchdog detected hard LOCKUP on cpu 2\n", {"cpu": 2}),
        (
            "WARNING: possible circular locking dependency detected\n"
            "gizmod/446 is trying to acquire lock:\n",
            {"pid": 446, "comm": "gizmod"},
        ),
        (
            "Kernel panic - not syncing: Hard LOCKUP\n"
            "CPU: 0 PID: 2 Comm: sh Tainted: G   W  OE K------------   3.10.0-862.el7.x86_64 #1\n",
            {"kernel": "3.10.0-862.el7.x86_64", "tainted": "GWOEK", "arch": "x86_64"},
        ),
        (f"Oops: 0000 [#1]\nModules linked in: ext4 xt_pktty>\n{TASK}", {"modules": ("ext4",)}),
    ],
)
def test_what_the_log_states_is_in_the_record(log, expected):
    crash = only(log)
    assert {name: getattr(crash, name) for name in expected} == expected


def test_a_decoded_frame_keeps_its_module():
    crash = only(warned().replace("vfs_read+0x19/0x40", "gizmo_read+0x10/0x90 gizmo_core"))
    assert crash.frames[0].module == "gizmo_core"


def test_a_hung_task_says_who_holds_what_it_waits_for():
    owner = "INFO: task sh:412 is blocked on a mutex likely owned by task kworker/0:5:120.\n"
    state = "task:kworker/0:5 state:D stack:0 pid:120\n"
    crash = only(
        HUNG + trace(f"gizmo_read {SYSCALL}") + owner + state + trace(f"gizmo_fw {KTHREAD}")
    )
    assert crash.message == HUNG.split("\n")[0] + "\n" + owner.strip()
    assert [each.label for each in crash.traces] == ["mutex likely owned by task kworker/0:5:120"]


def test_a_deadlock_shows_its_locks():
    lines = [
        "gizmod/446 is trying to acquire lock:",
        "ffff8881da79c8b8 (&gizmo->io){+.+.}-{3:3}, at: gizmo_flush+0x7eb/0xf10",
        "but task is already holding lock:",
        "ffffffff843ec3b8 (&gizmo->map){+.+.}-{3:3}, at: gizmo_map+0x747/0xf10",
    ]
    header = f"WARNING: possible circular locking dependency detected\n{'-' * 30}\n"
    crash = only(header + "\n".join(lines) + "\nwhich lock already depends on the new lock.\n")
    assert crash.message.split("\n")[1:] == lines


@pytest.mark.parametrize(
    ("log", "explanation"),
    [
        (
            "kernel tried to execute NX-protected page - exploit attempt? (uid: 0)\n"
            "BUG: unable to handle page fault for address: ffffc90001cdff58\nOops: 0011 [#1]\n"
            f"{TASK}RIP: 0010:0xffffc90001cdff58\nCode: 00 00 <00> 00 00 00\n",
            "The kernel jumped to non-executable memory at 0xffffc90001cdff58, through a bad "
            "pointer or return.",
        ),
        (
            f"general protection fault: 0000 [#1] SMP\n{TASK}RIP: 0010:gizmo_end+0x9a/0x100\n"
            "Code: 90 90 <ff> 50 10 90\nRSP: 0018:ffffc900004bfe70 EFLAGS: 00010246\n"
            "RAX: ffff88808173e400 RBX: 0000000000000000 RCX: 0000000000000000\n",
            "The function pointer that is stored at 0xffff88808173e410 is invalid. "
            "The faulting instruction is `call qword ptr [rax + 0x10]`.",
        ),
    ],
)
def test_a_bad_jump_is_not_called_a_bad_access(log, explanation):
    assert only(log).explanation == explanation


@pytest.mark.parametrize(
    ("test", "severity"), [("run fstests generic/475", "notice"), ("", "error")]
)
def test_a_shutdown_is_a_notice_only_while_a_test_runs(test, severity):
    log = f"{test} at 2026-01-01 00:00:00\nEXT4-fs (vdb): shut down requested (2)\n"
    assert only(stamped(log)).severity == severity


def test_machine_checks_hours_apart_are_two_faults():
    line = "2026-02-{}T16:15:01+01:00 db1 kernel: [Hardware Error]: Corrected error, no action.\n"
    assert len(list(parse(line.format(10) + line.format(10) + line.format(11)))) == 2


def test_the_firmware_after_a_panic_is_no_part_of_its_end_marker():
    end = "---[ end Kernel panic - not syncing: Fatal exception ]---"
    log = f"[    5.000000] Kernel panic - not syncing: Fatal exception\n[    5.100000] {end}\n"
    [crash] = parse(log + "SeaBIOS (version 1.16)\n")
    assert crash.report.endswith(f"{end}\n")

"""Reports from other vendors and architectures: what they are called, and what is one incident."""

import re

import pytest

from tests.kernel.samples import OOPS, crashes_in, stack_of, stamped
from tests.support.reports import warning_text

TASK = "CPU: 1 PID: 412 Comm: gizmod Not tainted 6.12.4 #1"
END = "---[ end trace 0000000000000000 ]---"
CUT = "------------[ cut here ]------------"
PAGING = "BUG: unable to handle kernel paging request"
ARM64_FAULT = [
    "Unable to handle kernel paging request at virtual address ffff8000a1c00000",
    "Internal error: Oops: 0000000096000005 [#1] SMP",
]


def trace(*functions, mark=""):
    return ["Call Trace:", *(f" {mark}{each}+0x19/0x400" for each in functions)]


def warned(function, *callers):
    """The lines from the header on, without those that only x86 prints."""
    text = warning_text(function, (*callers, "ret_from_fork"), modules="gizmo")
    return [line for line in text.splitlines()[1:] if not re.search("^RIP|TASK>", line)]


def arm64_state(counter, link="gizmo_ioctl+0x2c/0x58"):
    return [
        TASK,
        "pstate: 60000005 (nZCv daif -PAN -UAO)",
        f"pc : {counter}",
        f"lr : {link}",
        "sp : ffff800082b4bb10",
        "x1 : ffff000003d20000 x0 : 0000000000000000",
    ]


def only(lines):
    [crash] = crashes_in(stamped(lines))
    return crash


@pytest.mark.parametrize(
    "helpers",
    [
        ("__flush_work", "cancel_delayed_work_sync"),
        ("__timer_delete_sync", "sk_stop_timer_sync"),
        ("ubsan_epilogue", "handle_overflow"),
    ],
)
def test_a_helper_that_everybody_calls_is_not_blamed(helpers):
    assert only(warned(*helpers, "gizmo_stop")).title == "WARNING in gizmo_stop"


def test_a_vendors_die_handler_is_not_blamed_and_frames_without_symbols_are_kept():
    handler = trace("dump_backtrace", "acme_dump", "notify_die", "die", "acme_hook", "el1h_64_sync")
    rest = [" 0xffffffe3f7a1c354", *trace("gizmo_open", "el0t_64_sync")[1:], END]
    crash = only([*ARM64_FAULT, *arm64_state("0xffffffe3f7a1c354", "0x0"), *handler, *rest])
    assert crash.title == f"{PAGING} in gizmo_open"
    assert [each.function for each in crash.frames if not each.reliable] == ["0xffffffe3f7a1c354"]


def test_the_caller_of_a_bad_pointer_is_in_the_link_register():
    state = arm64_state("0x402288f85f8e74", "gizmo_unmap+0x24/0x50")
    assert only([*ARM64_FAULT, *state, *trace("gizmo_release")]).function == "gizmo_unmap"


def test_init_module_is_titled_with_its_module():
    lines = warned("kobject_put", "init_module [gizmo]")
    assert only(lines).title == "WARNING in init_module [gizmo]"


def test_with_only_unreliable_frames_the_function_is_said_to_be_a_guess():
    frames = trace("dump_stack_lvl", "__schedule_bug", "gizmo_alloc_state", mark="? ")
    crash = only(["BUG: scheduling while atomic: gizmod/412/0x00000002", TASK, *frames])
    assert crash.function == "gizmo_alloc_state"
    assert "gizmo_alloc_state is a guess" in crash.problems[-1]


def test_a_way_of_waiting_is_known_by_whole_words():
    lines = [
        "INFO: task gizmod:412 blocked for more than 122 seconds.",
        "task:gizmod          state:D stack:13520 pid:412   tgid:412",
        *trace("schedule", "down_write", "gizmo_shutdown_link", "gizmo_remove"),
    ]
    assert only(lines).function == "gizmo_shutdown_link"


def test_an_old_soft_lockup_takes_its_cpu_from_the_header():
    crash = only(
        [
            "BUG: soft lockup - CPU#3 stuck for 67s! [gizmod:412]",
            "Pid: 412, comm: gizmod Not tainted 2.6.32 #1",
            "RIP: 0010:[<ffffffff810a1ca0>]  [<ffffffff810a1ca0>] generic_exec_single+0x90/0xc0",
        ]
    )
    assert (crash.cpu, crash.function) == (3, "smp_call_function")


def test_an_external_abort_is_a_bus_error_and_keeps_syzbots_key():
    die = "Internal error: synchronous external abort: 96000210 [#1] SMP"
    state = arm64_state("__raw_readl+0x0/0x8", "gizmo_read+0x14/0x1dc")
    crash = only([die, *state, *trace("__raw_readl", "pci_bus_read_config_dword")])
    assert crash.keys[:2] == ("external abort in gizmo_read", "Internal error in gizmo_read")
    assert crash.explanation.startswith("A bus or a device refused the access")


@pytest.mark.parametrize(
    ("counter", "title"),
    [
        ("gizmo_ack+0x40/0x80", "SError interrupt in gizmo_ack"),
        ("00000000004087b0", "SError interrupt from user mode"),
    ],
)
@pytest.mark.parametrize("first", [["SError Interrupt on CPU1, code 0xbf000002 -- SError"], []])
def test_an_serror_has_one_title_with_or_without_its_first_line(first, counter, title):
    panic = ["Kernel panic - not syncing: Asynchronous SError Interrupt", TASK]
    frames = trace("dump_backtrace", "panic", "do_serror", "el1h_64_error")
    assert only([*first, *arm64_state(counter), *panic, *frames]).title == title


@pytest.mark.parametrize(
    ("message", "title"),
    [
        ("0a: An NMI occurred. Depending on your system the reason is logged", "An NMI occurred"),
        ("The gizmo is on fire. " + "Call the vendor. " * 8, "The gizmo is on fire"),
    ],
)
def test_a_wordy_panic_has_a_short_title(message, title):
    assert only([f"Kernel panic - not syncing: {message}"]).title == f"kernel panic: {title}"


def test_a_bug_whose_first_line_was_lost_is_known_by_its_instruction():
    code = "Code: 55 48 89 e5 <0f> 0b 5d c3"
    lines = ["invalid opcode: 0000 [#1] SMP", TASK, "RIP: 0010:gizmo_poll+0x19/0x40", code]
    assert only(lines).title == "kernel BUG in gizmo_poll"


def test_a_bug_without_a_body_is_titled_as_another_from_its_source_line():
    header = "kernel BUG at include/linux/gizmo.h:258!"
    body = ["invalid opcode: 0000 [#1] SMP", TASK, "RIP: 0010:gizmo_poll+0x19/0x40"]
    crashes = crashes_in(stamped([header, header, *body]))
    assert [each.title for each in crashes] == ["kernel BUG in gizmo_poll"] * 2


def test_a_stall_whose_first_line_was_lost_is_found():
    lines = ["\t(detected by 3, t=5252 jiffies, g=4989, q=37)", "NMI backtrace for cpu 1", TASK]
    crash = only([*lines, *trace("gizmo_spin", "process_one_work", "ret_from_fork")])
    assert (crash.title, crash.complete) == ("INFO: rcu detected stall in gizmo_spin", False)


def test_the_panic_of_an_unknown_architecture_has_the_task_and_stack_before_it():
    registers = ["Q0 00000000 Q1 0000a1c0", "QPC 1004a2b4 QSR 00000003"]
    frames = trace("gizmo_poll", "gizmo_work", "ret_from_fork")
    crash = only([TASK, *registers, *frames, "Kernel panic - not syncing: Bad quantum trap."])
    assert crash.title == "kernel panic: Bad quantum trap in gizmo_poll"
    assert (crash.pid, stack_of(crash)[1]) == (412, "gizmo_work")


def test_a_panic_does_not_take_a_stack_printed_long_before_it():
    earlier = stamped([TASK, *trace("gizmo_poll", "ret_from_fork")])
    [crash] = crashes_in(earlier, stamped(["Kernel panic - not syncing: No init"], 45.0))
    assert (crash.title, crash.frames) == ("kernel panic: No init", ())


def test_user_mode_linux():
    lines = [
        "Modules linked in:",
        "Pid: 412, comm: gizmod Not tainted 6.12.4",
        "RIP: 0033:gizmo_poll+0x19/0x40",
        "RSP: 00000000a0a1be18  EFLAGS: 00010246",
        "RAX: 0000000000000000 RBX: 00000000a0a14600 RCX: 0000000000002000",
        "Kernel panic - not syncing: Segfault with no mm",
        TASK,
        *trace("gizmo_work", "new_thread_handler"),
    ]
    crash = only(lines)
    assert crash.title == "kernel panic: Segfault with no mm in gizmo_poll"
    assert (crash.arch, crash.registers["RCX"], len(crash.frames)) == ("um", "0000000000002000", 2)


XEN_STATE = [
    "----[ Xen-4.19.1  x86_64  debug=y  Not tainted ]----",
    "CPU:    2",
    "RIP:    e008:[<ffff82d0402a2b40>] gizmo.c#gizmo_remove+0x8c/0xd4",
    "RFLAGS: 0000000000010246   CONTEXT: hypervisor (d0v1)",
    "rax: 0000000000000000   rbx: ffff830a1c000000   rcx: 0000000000000001",
    "Xen call trace:",
    "   [<ffff82d0402a2b40>] R gizmo.c#gizmo_remove+0x8c/0xd4",
    "   [<ffff82d0402a1000>] S stale_frame+0x10/0x20",
    "   [<ffff82d040230b40>] F do_sysctl+0x96c/0x9ec",
    "",
]
XEN_ASSERTION = "Assertion 'spin_is_locked(&d->lock)' failed at common/gizmo.c:146"


@pytest.mark.parametrize(
    ("first", "reason", "title"),
    [
        ([XEN_ASSERTION], XEN_ASSERTION, "Xen: assertion failed in gizmo_remove"),
        (["Xen BUG at gizmo.c:146"], "Xen BUG at gizmo.c:146", "Xen: BUG in gizmo_remove"),
        ([], "FATAL PAGE FAULT", "Xen panic: FATAL PAGE FAULT in gizmo_remove"),
    ],
)
@pytest.mark.parametrize("prefix", ["(XEN) ", "(XEN) [   40.000000] "])
def test_xens_own_crashes(prefix, first, reason, title):
    lines = [*first, *XEN_STATE, "*" * 40, "Panic on CPU 2:", reason, "*" * 40]
    [crash] = crashes_in(prefix + line for line in lines)
    assert (crash.title, crash.cpu, crash.kernel, crash.panicked) == (title, 2, "Xen-4.19.1", True)
    assert stack_of(crash) == ["gizmo_remove", "do_sysctl"]


def test_what_a_task_prints_while_an_oops_kills_it_is_part_of_the_oops():
    [oops] = crashes_in(OOPS.lines)
    dying = [
        "BUG: sleeping function called from invalid context at include/linux/rwsem.h:34",
        f"CPU: 1 PID: {oops.pid} Comm: gizmod Tainted: G      D  6.12.4 #1",
        *trace("dump_stack", "__might_sleep", "exit_signals", "do_exit", "rewind_stack_do_exit"),
    ]
    crash = only([*OOPS.lines, *dying])
    assert (crash.title, crash.frames) == (oops.title, oops.frames)
    assert dying[0] in crash.report


def test_faults_while_an_oops_is_printed_are_part_of_it():
    def fault(count):
        header = f"BUG: Unable to handle kernel data access at 0xc00000000000a1c{count}"
        return [header, f"Oops: Kernel access of bad area, sig: 11 [#{count}]"]

    lines = [*fault(1), TASK, *trace("gizmo_poll"), *fault(2), TASK, *fault(3)]
    assert only(lines).title == f"{PAGING} in gizmo_poll"


def test_a_debuggers_quotation_is_no_crash():
    quotation = [
        '       PANIC: "BUG: unable to handle kernel NULL pointer dereference at 00000020"',
        "    RIP: ffffffff81a2b410  RSP: ffffc900004bfe70  RFLAGS: 00010046",
        "    RAX: 0000000000000000  RBX: 0000000000000246  RCX: 0000000000000000",
    ]
    assert [each.title for each in crashes_in(stamped(OOPS.lines), quotation)] == [OOPS.title]


def test_a_vendors_second_copy_of_the_trace_is_no_crash():
    frames = trace("gizmo_poll", "el0_svc_naked")
    memory = ["Stack: (0xffffff80203a18b0 to 0xffffff80203ac000)", "18a0: 00000000 ffffff80"]
    crash = only(
        [*ARM64_FAULT, *arm64_state("gizmo_poll+0x19/0x400"), *frames, *memory, *frames, END]
    )
    assert (stack_of(crash), crash.complete) == (["gizmo_poll", "el0_svc_naked"], True)


@pytest.mark.parametrize(
    ("message", "at"),
    [
        ("XFS: Assertion failed: refs > 0, file: fs/xfs/xfs_inode.c, line: 77", 0),
        ("page dumped because: VM_WARN_ON_PAGE(PageTail(page))", 0),
        ("gizmo: ring 3 overran", 1),
        ("gizmo: ring 3 overran", 2),
    ],
)
def test_the_line_that_says_what_went_wrong_is_kept(message, at):
    lines = [CUT, *warned("gizmo_poll")]
    lines.insert(at, message)
    assert only(lines).report.splitlines() == lines


@pytest.mark.parametrize(("column", "went_down"), [("Kdump: loaded ", True), ("", False)])
def test_an_oops_that_kdump_cut_short_took_the_machine_down(column, went_down):
    task = TASK.replace("Not", f"{column}Not")
    frames = trace("gizmo_poll", "ret_from_fork")
    crash = only(["Oops: 0002 [#1] SMP", task, *frames, "Modules linked in: gizmo"])
    assert (crash.panicked, crash.complete) == (went_down, went_down)


@pytest.mark.parametrize(
    ("address", "words"),
    [
        (
            "dead000000000108",
            "next pointer of a list entry that was already deleted, at offset 0x8",
        ),
        ("dead0000000000f0", "next pointer of a list entry that was already deleted, at offset -"),
        (
            "dead00000000012a",
            "prev pointer of a list entry that was already deleted, at offset 0x8",
        ),
        ("dead000000000122", "prev pointer of a list entry that was already deleted (0x"),
    ],
)
def test_list_poison_is_explained_at_an_offset(address, words):
    header = f"general protection fault, probably for non-canonical address 0x{address}: 0000 [#1]"
    assert words in only([header]).explanation


@pytest.mark.parametrize(
    ("status", "words"),
    [("0000000b", "killed by signal 11 (SIGSEGV"), ("00007f00", "exited with status 127, which")],
)
def test_inits_exit_code_is_spelled_out(status, words):
    line = f"Kernel panic - not syncing: Attempted to kill init! exitcode=0x{status}"
    assert words in only([line]).explanation


def test_s390_prints_a_warnings_code_before_its_trace():
    header, modules, task, *rest = warned("gizmo_poll", "gizmo_work")
    state = [
        "Krnl PSW : 0704e00180000000 00000000008c21aa (gizmo_poll+0x1a/0x400)",
        "Krnl GPRS: 0000000000000001 0000000000000000 0000000082a1c003 0000000000000000",
        "Krnl Code: 00000000008c21a2: b90400ef\t\tlgr\t%r14,%r15",
        "          *00000000008c21a6: af000000\t\tmc\t0,0",
    ]
    lines = [header, modules, task, *state, *rest]
    assert only(lines).report.splitlines() == lines


def test_without_a_tasks_line_androids_column_names_the_task_by_a_vote():
    columns = ["[3:         gizmcd:  412]", *["[3:         gizmod:  412]"] * 2]
    lines = [*ARM64_FAULT, "Modules linked in:"]
    crash = only([f" {column} {line}" for column, line in zip(columns, lines, strict=True)])
    assert (crash.cpu, crash.pid, crash.comm) == (3, 412, "gizmod")


def test_a_warnings_message_is_kept_while_another_cpu_prints_its_stack():
    first, message = warned("gizmo_poll", "gizmo_work"), "refcount_t: saturated; leaking memory."
    second = [line.replace("PID: 34", "PID: 35") for line in warned("gizmo_put")]
    _, crash = crashes_in(
        stamped([*first[:5], message, first[5], second[0], *first[6:], *second[1:]])
    )
    assert crash.report.startswith(message)


def test_of_two_oopses_that_overlap_the_first_panics():
    def opening(count):
        header = "kernel BUG at drivers/misc/gizmo.c:27!"
        return [header, f"invalid opcode: 0000 [#{count}] SMP", TASK.replace("412", f"41{count}")]

    first = [*opening(1), *trace("gizmo_poll", "ret_from_fork"), "Modules linked in:"]
    header, *second = opening(2)
    panic = "Kernel panic - not syncing: Fatal exception in interrupt"
    crashes = crashes_in(stamped([*first, header, END, *second, panic]))
    assert [each.panicked for each in crashes] == [True, False]


def test_an_old_arm64_oops_names_its_process_before_its_task():
    process = "Process gizmod (pid: 412, stack limit = 0x00000000c2a1bc69)"
    lines = [*ARM64_FAULT, process, *arm64_state("gizmo_poll+0x19/0x400"), *trace("gizmo_poll")]
    crash = only(lines)
    assert (crash.report.splitlines(), crash.ambiguous) == (lines, False)

from oopswatch import parse
from oopswatch.kernel import stacks_of
from oopswatch.kernel.describe.fault_site import COUNTER_SHAPES
from oopswatch.kernel.linux import shapes
from oopswatch.kernel.linux.arch import ARCHITECTURES
from oopswatch.kernel.setup.tables import shared_tables

TASK = "CPU: 0 PID: 34 Comm: sh Not tainted 6.1.0 #1\n"
OOPS = "general protection fault: 0000 [#1] SMP\n" + TASK
KASAN = (
    "BUG: KASAN: use-after-free in get_port+0x9/0x40\n"
    f"Read of size 8 at addr ffff888001234560 by task sh/34\n\n{TASK}"
)


def trace(*functions):
    return "Call Trace:\n" + "".join(f" {each}+0x9/0x40\n" for each in functions)


def shown(log):
    [crash] = parse(log)
    stacks = stacks_of(crash)
    return [[frame.function for frame in frames] for frames in (stacks.frames, stacks.callees)]


def test_the_program_counter_comes_before_an_x86_call_trace():
    log = f"{OOPS}RIP: 0010:strlen+0x1/0x20\n{trace('get_port', 'vfs_write')}"
    assert shown(log) == [["strlen", "get_port", "vfs_write"], []]


def test_a_function_that_called_itself_is_shown_twice():
    log = f"{OOPS}RIP: 0010:walk+0x1/0x40\n{trace('walk', 'vfs_write')}"
    assert shown(log) == [["walk", "walk", "vfs_write"], []]


def test_a_trace_that_has_the_program_counter_is_not_given_it_again():
    log = (
        f"Internal error: Oops: 96000004 [#1] SMP\n{TASK}"
        "pc : get_port+0x9/0x40\nlr : vfs_write+0x9/0x40\n"
        "Call trace:\n get_port+0x9/0x40\n vfs_write+0x9/0x40\n"
    )
    assert shown(log) == [["get_port", "vfs_write"], []]


def test_a_sanitizers_own_frames_are_set_apart():
    log = KASAN + trace("dump_stack_lvl", "kasan_report", "get_port", "vfs_write")
    assert shown(log) == [["get_port", "vfs_write"], ["dump_stack_lvl", "kasan_report"]]


def test_the_code_that_an_interrupt_came_in_on_did_not_fault():
    log = (
        KASAN
        + trace("kasan_report", "get_port", "asm_common_interrupt")
        + "RIP: 0010:default_idle+0xb/0x10\n do_idle+0x9/0x40\n"
    )
    assert shown(log)[0] == ["get_port", "asm_common_interrupt", "default_idle", "do_idle"]


def test_a_lockup_starts_where_the_timer_interrupted_it():
    log = (
        f"watchdog: BUG: soft lockup - CPU#0 stuck for 22s! [sh:34]\n{TASK}"
        + trace("watchdog_timer_fn", "asm_sysvec_apic_timer_interrupt")
        + "RIP: 0010:poll_port+0xb/0x10\n vfs_write+0x9/0x40\n"
    )
    assert shown(log)[0] == ["poll_port", "vfs_write"]


def test_a_decoded_log_keeps_the_functions_inlined_at_the_fault():
    log = (
        f"{OOPS}RIP: 0010:speed net/port.h:3 [inline]\nRIP: 0010:get_port+0x1/0x20 net/port.c:9\n"
        "Call Trace:\n do_write fs/rw.c:5 [inline]\n vfs_write+0x9/0x40 fs/rw.c:8\n"
    )
    assert shown(log) == [["speed", "get_port", "do_write", "vfs_write"], []]


def test_a_function_that_only_the_header_names_comes_first():
    log = f"WARNING: CPU: 0 PID: 34 at net/port.c:9 get_port+0x1/0x20\n{TASK}"
    assert shown(log + trace("dump_stack", "vfs_write")) == [
        ["get_port", "vfs_write"],
        ["dump_stack"],
    ]


def test_a_stall_starts_with_the_stalled_cpu_and_not_with_a_bystander():
    [crash] = parse(
        "rcu: INFO: rcu_sched detected stalls on CPUs/tasks:\n"
        "rcu: RCU grace-period kthread stack dump:\n"
        "task:rcu_sched       state:R  running task     stack:0     pid:15    ppid:2\n"
        + trace("schedule", "rcu_gp_kthread", "kthread", "ret_from_fork")
        + f"NMI backtrace for cpu 0\n{TASK}RIP: 0010:poll_port+0xb/0x10\n"
        + trace("port_work", "process_one_work", "worker_thread")
    )
    stacks = stacks_of(crash)
    assert (stacks.label, stacks.frames[0].function) == ("NMI backtrace for cpu 0", "poll_port")
    assert [other.frames for other in stacks.others] == [crash.frames]


def test_a_title_that_stands_for_several_functions_finds_its_own():
    log = "INFO: task sh:34 blocked for more than 120 seconds.\n" + trace(
        "__schedule", "schedule", "synchronize_rcu_expedited", "close_port"
    )
    assert shown(log)[0] == ["synchronize_rcu_expedited", "close_port"]


def test_a_panic_in_an_interrupt_starts_at_its_caller_and_not_at_the_idle_loop():
    log = (
        f"Kernel panic - not syncing: Fatal hardware error!\n{TASK}"
        + trace("dump_stack", "panic", "ghes_notify_nmi", "end_repeat_nmi")
        + "RIP: 0010:default_idle+0xb/0x10\n do_idle+0x9/0x40\n"
    )
    assert shown(log)[0][0] == "ghes_notify_nmi"


def test_each_architecture_that_the_parser_knows_has_its_program_counter_found():
    for architecture in ARCHITECTURES:
        for example in architecture.patterns.get(shapes.IP, {}).values():
            _, shape, _, _, function, _ = shared_tables().classifier.classify(example)
            assert shape in COUNTER_SHAPES and function, example

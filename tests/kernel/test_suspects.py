"""The code that noticed a fault is often not its cause."""

import pytest

from oopswatch import Crash, parse
from oopswatch.kernel import Doubt, upgraded
from tests.support.reports import warning_text

BOTTOM = " process_one_work+0x1/0x9\n worker_thread+0x1/0x9\n ret_from_fork+0x1/0x9\n"


def trace(*functions):
    return "".join(
        f" {name}+0x10/0x90{sep}{rest}\n"
        for name, sep, rest in (f.partition(" ") for f in functions)
    )


def warned(function, *callers, at="fs/proc/generic.c:711", **more):
    stack = (*callers, "process_one_work", "worker_thread", "ret_from_fork")
    (crash,) = parse(warning_text(function, stack, at=at, **more))
    return crash


def test_the_caller_of_a_service_is_the_first_suspect():
    crash = warned("remove_proc_entry", "nfs_net_exit [nfs]", "ops_exit_list", "cleanup_net")
    first = crash.suspects[0]
    assert (first.function, first.module, first.file) == ("nfs_net_exit", "nfs", "fs/nfs/inode.c")
    assert first.subsystem == "NFS, SUNRPC, AND LOCKD CLIENTS"
    assert first.reason == "called remove_proc_entry, which many subsystems use"
    assert crash.headline == "WARNING in remove_proc_entry, from nfs_net_exit"
    assert (crash.function, crash.file) == ("remove_proc_entry", "fs/proc/generic.c")


def test_a_subsystems_own_function_is_its_own_suspect():
    crash = warned("ext4_evict_inode", "evict", "do_unlinkat", at="fs/ext4/inode.c:301")
    assert (crash.suspects[0].function, crash.headline) == ("ext4_evict_inode", crash.title)


def test_an_out_of_tree_module_gets_no_file_of_the_kernels():
    crash = warned("remove_proc_entry", "acme_exit [acme]", modules="acme(OE-) nfs")
    assert crash.out_of_tree == ("acme",)
    first = crash.suspects[0]
    assert (first.function, first.module, first.file) == ("acme_exit", "acme", None)
    assert first.reason.endswith("an out-of-tree module")


def test_a_function_that_several_files_define_is_placed_by_the_rest_of_its_module():
    crash = warned("remove_proc_entry", "setup_port [ib_core]", "ib_register_device [ib_core]")
    files = {each.module: each.file for each in crash.suspects}
    assert files["ib_core"] == "drivers/infiniband/core/sysfs.c"


def test_a_function_that_the_map_lacks_is_placed_by_the_name_of_its_module():
    crash = warned("remove_proc_entry", "zzz_teardown [igb]")
    files = {each.function: each.file for each in crash.suspects}
    assert files["zzz_teardown"].startswith("drivers/net/ethernet/intel/igb/")


def test_the_code_that_an_interrupt_came_in_on_is_no_suspect():
    stack = ("dma_unmap_page_attrs", "igb_poll [igb]", "asm_common_interrupt", "xfs_iget [xfs]")
    assert [each.module for each in warned(*stack).suspects if each.module] == ["igb"]


def test_a_check_that_was_inlined_does_not_move_its_caller_to_another_subsystem():
    crash = warned("ext4_evict_inode", "evict", at="mm/slub.c:301")
    assert crash.suspects[0].file == "fs/ext4/inode.c"


def test_the_function_that_a_title_skips_is_still_a_suspect():
    crash = warned("device_add_disk", "dm_setup_md_queue [dm_mod]", at="block/genhd.c:537")
    assert [each.function for each in crash.suspects] == ["dm_setup_md_queue", "device_add_disk"]


def test_a_lock_taken_in_the_wrong_context_is_told_with_those_held():
    (crash,) = parse(
        "[ BUG: Invalid wait context ]\n6.7.0 #1 Not tainted\n-----------------------------\n"
        "sh/7 is trying to lock:\n"
        "ffff888003a41000 (&pool->lock){....}-{3:3}, at: gizmo_get+0x10/0x90\n"
        "other info that might help us debug this:\ncontext-{5:5}\n1 lock held by sh/7:\n"
        " #0: ffff888003a42000 (ring_lock){....}-{2:2}, at: gizmo_poll+0x10/0x90\n"
        "stack backtrace:\nCall Trace:\n" + trace("dump_stack_lvl", "gizmo_get", "gizmo_poll")
    )
    wanted, held = crash.message.splitlines()[-2:]
    assert "&pool->lock" in wanted
    assert held.startswith("holding #0: ffff888003a42000 (ring_lock)")


def test_a_call_through_a_bad_register_is_no_access():
    (crash,) = parse(
        "general protection fault, probably for non-canonical address 0xef01a20a8bd2: 0000 [#1]\n"
        "RIP: 0010:gizmo_poll+0x10/0x90\nCode: 48 89 e5 <41> ff d5 90 90 90\n"
        "RSP: 0018:ffffc90000013e00 EFLAGS: 00010246\n"
    )
    assert crash.explanation.startswith("The kernel jumped through a function pointer")


def test_the_entry_from_user_space_is_no_suspect():
    stack = ("migration_entry_wait_on_locked", "handle_mm_fault", "do_user_addr_fault")
    crash = warned(*stack, "exc_page_fault", at="include/linux/swapops.h:258")
    assert [each.function for each in crash.suspects] == ["migration_entry_wait_on_locked"]


def test_who_freed_the_memory_is_a_suspect():
    (crash,) = parse(
        "BUG: KASAN: slab-use-after-free in __run_timers+0x10/0x90\n"
        "Read of size 8 at addr ffff888003a41000 by task swapper/1/0\n\n"
        "CPU: 1 PID: 0 Comm: swapper/1 Not tainted 6.12.4 #1\nCall Trace:\n"
        + trace("kasan_report", "__run_timers", "handle_softirqs", "secondary_startup_64")
        + "\nFreed by task 41:\n"
        + trace("kasan_save_stack", "kfree", "igb_remove [igb]", "pci_device_remove")
    )
    assert (crash.suspects[0].function, crash.suspects[0].reason) == (
        "igb_remove",
        'under "Freed by task 41"',
    )


def test_a_network_fault_names_its_driver_and_not_the_watchdog():
    message = "NETDEV WATCHDOG: eno2 (igb): transmit queue 0 timed out\n"
    crash = warned("dev_watchdog", at="net/sched/sch_generic.c:525", message=message)
    assert (crash.function, crash.file) == (None, None)
    assert [(each.module, each.file) for each in crash.suspects] == [
        ("igb", "drivers/net/ethernet/intel/igb/igb_main.c")
    ]


def test_a_warning_has_its_message_and_line():
    crash = warned("gizmo_poll", at="./drivers/misc/gizmo.c:71", message="gizmo: ring 2 is full")
    assert (crash.symptom, crash.message) == ("WARNING", "gizmo: ring 2 is full")
    assert (crash.source_line, crash.faulting_frame.offset) == ("drivers/misc/gizmo.c:71", 0x19)


@pytest.mark.parametrize("problem", ["The report stops before its end."])
def test_a_record_of_an_earlier_release_gains_the_new_values(problem):
    crash = warned("remove_proc_entry", "nfs_net_exit [nfs]", message="no entry nfs")
    old = {
        name: getattr(crash, name) for name in ("title", "kind", "severity", "function", "report")
    }
    found = upgraded(Crash.from_dict(old | {"problems": [problem]}))
    assert (found.symptom, found.doubts) == ("WARNING", (Doubt.NO_END,))
    assert (found.suspects, found.message) == (crash.suspects, "no entry nfs")

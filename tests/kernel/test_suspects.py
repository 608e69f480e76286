"""The code that noticed a fault is often not its cause."""

import pytest

from oopswatch import Crash, parse
from oopswatch.kernel import Doubt, upgraded

BOTTOM = " process_one_work+0x1/0x9\n worker_thread+0x1/0x9\n ret_from_fork+0x1/0x9\n"


def trace(*functions):
    return "".join(
        f" {name}+0x10/0x90{sep}{rest}\n"
        for name, sep, rest in (f.partition(" ") for f in functions)
    )


def warning(function, *callers, at="fs/proc/generic.c:711", modules="", message=""):
    (crash,) = parse(
        f"------------[ cut here ]------------\n{message}"
        f"WARNING: CPU: 1 PID: 9 at {at} {function}+0x10/0x90\nModules linked in: {modules}\n"
        f"CPU: 1 PID: 9 Comm: kworker/1:0 Not tainted 6.12.4 #1\nRIP: 0010:{function}+0x10/0x90\n"
        f"Call Trace:\n{trace(*callers)}{BOTTOM}---[ end trace 0000000000000000 ]---\n"
    )
    return crash


def test_the_caller_of_a_service_is_the_first_suspect():
    crash = warning("remove_proc_entry", "nfs_net_exit [nfs]", "ops_exit_list", "cleanup_net")
    first = crash.suspects[0]
    assert (first.function, first.module, first.file) == ("nfs_net_exit", "nfs", "fs/nfs/inode.c")
    assert first.subsystem == "NFS, SUNRPC, AND LOCKD CLIENTS"
    assert first.reason == "called remove_proc_entry, which many subsystems use"
    assert crash.headline == "WARNING in remove_proc_entry, from nfs_net_exit"
    assert (crash.function, crash.file) == ("remove_proc_entry", "fs/proc/generic.c")


def test_a_subsystems_own_function_is_its_own_suspect():
    crash = warning("ext4_evict_inode", "evict", "do_unlinkat", at="fs/ext4/inode.c:301")
    assert (crash.suspects[0].function, crash.headline) == ("ext4_evict_inode", crash.title)


def test_an_out_of_tree_module_gets_no_file_of_the_kernels():
    crash = warning("remove_proc_entry", "acme_exit [acme]", modules="acme(OE-) nfs")
    assert crash.out_of_tree == ("acme",)
    first = crash.suspects[0]
    assert (first.function, first.module, first.file) == ("acme_exit", "acme", None)
    assert first.reason.endswith("an out-of-tree module")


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
    crash = warning("dev_watchdog", at="net/sched/sch_generic.c:525", message=message)
    assert (crash.function, crash.file) == (None, None)
    assert [(each.module, each.file) for each in crash.suspects] == [
        ("igb", "drivers/net/ethernet/intel/igb/igb_main.c")
    ]


def test_a_warning_has_its_message_and_line():
    crash = warning("gizmo_poll", at="./drivers/misc/gizmo.c:71", message="gizmo: ring 2 is full\n")
    assert (crash.symptom, crash.message) == ("WARNING", "gizmo: ring 2 is full")
    assert (crash.source_line, crash.faulting_frame.offset) == ("drivers/misc/gizmo.c:71", 0x10)


@pytest.mark.parametrize("problem", ["The report stops before its end."])
def test_a_record_of_an_earlier_release_gains_the_new_values(problem):
    crash = warning("remove_proc_entry", "nfs_net_exit [nfs]", message="no entry nfs\n")
    old = {
        name: getattr(crash, name) for name in ("title", "kind", "severity", "function", "report")
    }
    found = upgraded(Crash.from_dict(old | {"problems": [problem]}))
    assert (found.symptom, found.doubts) == ("WARNING", (Doubt.NO_END,))
    assert (found.suspects, found.message) == (crash.suspects, "no entry nfs")

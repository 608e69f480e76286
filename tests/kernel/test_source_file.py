"""A crash's file and subsystem, from the report and the shipped map."""

import pytest

from tests.kernel.samples import crashes_in, stamped

EXT4 = "EXT4 FILE SYSTEM"
FAULT = ["BUG: kernel NULL pointer dereference, address: 0000000000000008", "Oops: 0000 [#1] SMP"]


def location(head, top, *callers):
    body = [
        "CPU: 0 PID: 7 Comm: app Not tainted 6.12.4 #1",
        f"RIP: 0010:{top}",
        "RSP: 0018:ffffc90000013d48 EFLAGS: 00010246",
        "Call Trace:",
        *(f" {caller}" for caller in callers),
        "---[ end trace 0000000000000000 ]---",
    ]
    [crash] = crashes_in(stamped([*head, *body]))
    return crash.file, crash.subsystem


def at(name, module=None):
    return f"{name}+0x10/0x80" + (f" [{module}]" if module else "")


@pytest.mark.parametrize(
    ("frames", "expected"),
    [
        ([at("ext4_map_blocks.cold")], ("fs/ext4/inode.c", EXT4)),
        ([at("kfree"), at("ext4_evict_inode")], ("fs/ext4/inode.c", EXT4)),
        ([at("__call_rcu"), at("exit_creds"), at("__put_task_struct")], (None, None)),
        ([at("acme_poll", "acme")], (None, None)),
        ([at("e1000_probe"), at("local_pci_probe")], (None, None)),
        ([at("ext4_map_blocks", "acme"), at("acme_a", "acme"), at("acme_b", "acme")], (None, None)),
        ([at("ext4_xattr_get", "acme"), at("acme_poll", "acme")], (None, None)),
        ([at("ext4_xattr_get", "acme"), at("vfs_getxattr")], (None, None)),
        ([at("ext4_xattr_get", "ext4"), at("vfs_getxattr")], ("fs/ext4/xattr.c", EXT4)),
        ([at("ext4_new_thing") + " fs/ext4/new.c:10"], ("fs/ext4/new.c", EXT4)),
    ],
)
def test_the_blamed_function_is_looked_up(frames, expected):
    assert location(FAULT, *frames) == expected


@pytest.mark.parametrize(
    ("frames", "file"),
    [
        ([at("nl80211_set_wiphy", "cfg80211")], "net/wireless/nl80211.c"),
        ([at("wiphy_register", "cfg80211"), at("nl80211_init", "cfg80211")], "net/wireless/core.c"),
    ],
)
def test_a_module_need_not_be_named_as_its_file_is(frames, file):
    assert location(FAULT, *frames)[0] == file


def test_the_module_settles_a_name_that_two_drivers_use():
    file, _ = location(FAULT, at("e1000_probe", "e1000e"))
    assert file == "drivers/net/ethernet/intel/e1000e/netdev.c"


@pytest.mark.parametrize(
    ("path", "function", "expected"),
    [
        ("fs/ext4/moved.c", "ext4_map_blocks", ("fs/ext4/moved.c", EXT4)),
        ("../fs/ext4/new.c", "ext4_new_thing", ("fs/ext4/new.c", EXT4)),
        ("/build/linux-6.12/fs/ext4/inode.c", "ext4_map_blocks", ("fs/ext4/inode.c", EXT4)),
        ("./include/linux/fs.h", "ext4_map_blocks", ("fs/ext4/inode.c", EXT4)),
        ("/var/lib/dkms/acme/main.c", "acme_poll", ("/var/lib/dkms/acme/main.c", None)),
        ("lib/refcount.c", "refcount_warn_saturate", ("fs/ext4/inode.c", EXT4)),
    ],
)
def test_the_path_in_a_warning_counts_if_it_is_the_blamed_functions(path, function, expected):
    header = f"WARNING: CPU: 0 PID: 7 at {path}:12 {at(function)}"
    assert location([header], at(function), at("ext4_evict_inode")) == expected

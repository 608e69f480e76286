"""Questions to a map, layers of maps, and files that are no sound map."""

import pickle

import pytest

from oopswatch.kernelmap import KernelMap, MapError, shipped_map
from oopswatch.kernelmap.reader import SHIPPED
from tests.kernelmap.trees import function, write_map

MAINTAINERS = """
    NETWORKING DRIVERS
    M:	A Person <person@example.org>
    L:	netdev@example.org (moderated for non-subscribers)
    F:	drivers/net/
    X:	drivers/net/wireless/

    ONE DRIVER
    L:	one@example.org
    F:	drivers/net/one*

    TOP OF FS
    F:	fs/*

    ACME BOARDS
    N:	acme

    THE REST
    F:	*
    F:	*/
"""
TREE = {
    "MAINTAINERS": MAINTAINERS,
    "drivers/net/one.c": function("one_probe", "reset") + function("reset"),
    "drivers/net/two/hw-ops.c": function("reset"),
    "drivers/net/two/main.c": function("two_probe", "reset"),
    "arch/x86/mm/fault.c": function("do_fault"),
    "arch/arm64/mm/fault.c": function("do_fault"),
    "lib/many.c": "".join(function(f"many_{n}", f"many_{n + 1}") for n in range(300)),
}
DRIVER = {
    "acme.c": function("acme_read", "kzalloc")
    + function("acme_flush")
    + function("ext4_map_blocks")
    + "struct file_operations ops = {\n\t.read_iter = acme_read,\n};\n"
    + "int acme_probe(void)\n{\n\tINIT_WORK(&acme->work, acme_flush);\n}\n"
}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return write_map(tmp_path_factory.mktemp("map") / "small.map", TREE)


@pytest.fixture(scope="module")
def small(path):
    return KernelMap([path], shipped=False)


def test_every_name_is_found_whatever_block_it_is_in(small):
    assert all(small.call(f"many_{n}", f"many_{n + 1}").hidden_frames == 0 for n in range(300))


@pytest.mark.parametrize(
    ("symbol", "evidence", "file"),
    [
        ("one_probe.cold", {}, "drivers/net/one.c"),
        ("unheard_of", {}, None),
        ("reset", {}, None),
        ("reset", {"neighbours": ["many_1", "unheard_of"]}, None),
        ("reset", {"neighbours": ["one_probe"]}, "drivers/net/one.c"),
        ("reset", {"neighbours": ["two_probe"]}, "drivers/net/two/hw-ops.c"),
        ("reset", {"module": "hw_ops"}, "drivers/net/two/hw-ops.c"),
        ("do_fault", {}, None),
        ("do_fault", {"arch": "x86_64"}, "arch/x86/mm/fault.c"),
        ("do_fault", {"arch": "riscv"}, None),
    ],
)
def test_a_file_is_named_only_where_the_evidence_settles_it(small, symbol, evidence, file):
    assert small.file_of(symbol, **evidence) == file


@pytest.mark.parametrize(
    ("file", "subsystem"),
    [
        ("drivers/net/two/main.c", ("NETWORKING DRIVERS", ("netdev@example.org",))),
        ("drivers/net/one.c", ("ONE DRIVER", ("one@example.org",))),
        ("drivers/net/wireless/three.c", None),
        ("fs/open.c", ("TOP OF FS", ())),
        ("fs/ext4/inode.c", None),
        ("drivers/clk/clk-acme.c", ("ACME BOARDS", ())),
    ],
)
def test_the_most_specific_section_is_the_subsystem(small, file, subsystem):
    assert small.subsystem_of(file) == subsystem


def test_the_shipped_map_knows_linux():
    linux = shipped_map()
    assert SHIPPED.stat().st_size <= 12_000_000
    assert linux.call("vfs_write", "ext4_file_write_iter")
    assert linux.subsystem_of(linux.file_of("ext4_map_blocks")).name == "EXT4 FILE SYSTEM"
    assert "EXT4 FILE SYSTEM" in linux.subsystems()
    assert linux.identity == ""


def test_a_driver_is_joined_to_the_kernel_below_it(tmp_path):
    layered = KernelMap([write_map(tmp_path / "acme.map", DRIVER)])
    assert layered.call("acme_read", "__kmalloc")
    assert layered.call("vfs_read", "acme_read")
    assert layered.call("process_one_work", "acme_flush")
    assert layered.file_of("acme_read") == "acme.c"
    assert layered.file_of("kfree") == "mm/slub.c"
    assert pickle.loads(pickle.dumps(layered)).identity == layered.identity != ""


@pytest.mark.parametrize(
    ("evidence", "file"),
    [
        ({}, None),
        ({"neighbours": ["ext4_getblk"]}, "fs/ext4/inode.c"),
        ({"neighbours": ["iomap_iter"], "module": "acme"}, "acme.c"),
        ({"neighbours": ["acme_read"]}, "acme.c"),
        ({"neighbours": ["ext4_getblk"], "module": "ext4"}, "fs/ext4/inode.c"),
    ],
)
def test_a_drivers_namesake_does_not_replace_the_kernels_function(tmp_path, evidence, file):
    layered = KernelMap([write_map(tmp_path / "acme.map", DRIVER)])
    assert layered.file_of("ext4_map_blocks", **evidence) == file


def test_a_whole_kernel_replaces_the_shipped_ones_function(tmp_path):
    tree = {"init/main.c": function("start_kernel"), "fs/ext4/map.c": function("ext4_map_blocks")}
    layered = KernelMap([write_map(tmp_path / "vendor.map", tree)])
    assert layered.file_of("ext4_map_blocks", ["ext4_getblk"]) == "fs/ext4/map.c"


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: b"", "is not a kernel map"),
        (lambda data: b"ffffffff81000000 T _text\n" * 9, "is not a kernel map"),
        (lambda data: data[:-1], "is damaged"),
        (lambda data: data[:500] + bytes([data[500] ^ 1]) + data[501:], "is damaged"),
        (lambda data: data[:16] + b"\2" + data[17:], "has format 2.* Upgrade oopswatch"),
    ],
)
def test_an_unsound_map_is_refused_at_once(path, tmp_path, spoil, message):
    (tmp_path / "bad.map").write_bytes(spoil(path.read_bytes()))
    with pytest.raises(MapError, match=f"bad.map {message}"):
        KernelMap([tmp_path / "bad.map"])


def test_a_missing_map_is_refused_at_once(tmp_path):
    with pytest.raises(MapError, match=r"absent\.map: No such file"):
        KernelMap([tmp_path / "absent.map"])

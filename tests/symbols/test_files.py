import os
from pathlib import Path

import pytest

from oopswatch.symbols import SymbolsError
from oopswatch.symbols.files import open_file
from oopswatch.symbols.places import expand, list_modules


def test_a_path_takes_the_release_and_labels():
    values = {"kernel": "6.9.0-rc1+", "vm": "vm7"}
    assert expand("/b/{vm}/vmlinux-{kernel}", values) == Path("/b/vm7/vmlinux-6.9.0-rc1+")


@pytest.mark.parametrize("release", [None, "", "..", "6.1/../../etc", "6.1\0", "6" * 300])
def test_console_text_stays_one_name(release):
    with pytest.raises(SymbolsError, match="no usable"):
        expand("/debug/{kernel}/vmlinux", {"kernel": release})


def test_modules_are_known_by_the_kernels_name_and_the_first_wins(tmp_path):
    names = ("mine/dm-mod.ko", "tree/md/dm-mod.ko", "tree/fs/xfs.ko.debug", "tree/fs/nfs.ko.xz")
    paths = [tmp_path / name for name in names]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    found = list_modules([paths[0], tmp_path / "tree", tmp_path / "missing"])
    assert found == {"dm_mod": paths[0], "xfs": paths[2]}


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda path: None, "No such file"),
        (os.mkfifo, "not a file"),
        (lambda path: path.write_bytes(b"MZ" + bytes(600)), "not an uncompressed ELF file"),
        (lambda path: path.write_bytes(b"\x7fELF\2\1"), "damaged or incomplete"),
    ],
)
def test_what_is_no_vmlinux_is_said_to_be_none(tmp_path, make, complaint):
    make(tmp_path / "vmlinux")
    with pytest.raises(SymbolsError, match=complaint):
        open_file(tmp_path / "vmlinux", is_module=False)

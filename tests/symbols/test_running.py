import os
import struct

import pytest

from oopswatch.kernel import Frame
from oopswatch.sources.settings import SourceSettings
from oopswatch.symbols import running
from oopswatch.symbols.background import Annotator
from tests.support.stores import crash

KERNEL_ID, MODULE_ID = "ab" * 20, "cd" * 20
RELEASE, VERSION = "6.1.0-9-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.27-1 (2023-05-08)"


def note(name, kind, value):
    padded = (each + bytes(-len(each) % 4) for each in (name, value))
    return struct.pack("=III", len(name), len(value), kind) + b"".join(padded)


@pytest.fixture(autouse=True)
def _machine(tmp_path, monkeypatch):
    others = note(b"Xen\0", 3, b"12345") + note(b"Linux\0", 1, b"")
    module = "module/{}/notes/.note.gnu.build-id".format
    files = {"kernel/notes": KERNEL_ID, module("xfs"): MODULE_ID, module("mine"): MODULE_ID}
    for name, build_id in files.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_bytes(others + note(b"GNU\0", 3, bytes.fromhex(build_id)))
    monkeypatch.setattr(running, "SYSFS", tmp_path)
    monkeypatch.setattr(os, "uname", lambda: os.uname_result(("", "", RELEASE, VERSION, "")))


async def build_ids(source="kmsg:", **fields):
    frames = tuple(Frame("f", 1, 9, module) for module in (None, "xfs", "mine", "unloaded"))
    known = {"kernel": RELEASE, "build": "#1 Debian 6.1.27-1", "out_of_tree": ("mine",)}
    told = crash(frames=frames, **known | fields)
    return (await Annotator().annotate(told, SourceSettings(source=source))).build_ids


async def test_a_crash_of_this_machine_gets_the_running_build_ids():
    assert await build_ids() == {"vmlinux": KERNEL_ID, "xfs": MODULE_ID}


@pytest.mark.parametrize(
    "other",
    [
        {"source": "unix:/run/guest"},
        {"kernel": "6.1.0-8-amd64"},
        {"build": "#2"},
        {"build": "#1 Debian 6.1.25-1"},
        {"build": None},
        {"build_ids": {"vmlinux": "ef" * 20}},
    ],
)
async def test_that_of_another_machine_or_build_does_not(other):
    assert await build_ids(**other) == other.get("build_ids", {})

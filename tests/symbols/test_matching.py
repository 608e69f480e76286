from pathlib import Path

import pytest

from oopswatch.kernel import Frame
from oopswatch.symbols.binary import Binary, CodeAddress, FunctionSymbol
from oopswatch.symbols.matching import candidates, difference
from tests.support.stores import crash

SMALL, LARGE = (
    FunctionSymbol(CodeAddress(".text", 0), 13, 16),
    FunctionSymbol(CodeAddress(".text", 16), 30, 32),
)
VMLINUX = Binary(
    path=Path("vmlinux"),
    is_module=False,
    release="6.1.0",
    version="#1 SMP PREEMPT_DYNAMIC Debian 6.1.5-1 (2023-01-01)",
    build_id="a" * 40,
    section_sizes={".text": 48},
    functions={"show": [SMALL, LARGE]},
)
SHOW = Frame("show", 4, 16)


def test_size_tells_static_functions_of_one_name_apart():
    assert candidates(VMLINUX, Frame("show", 4, 32)) == [LARGE]


@pytest.mark.parametrize(
    "build", [None, "#1", "#1  Debian 6.1.5-1", "#1 PREEMPT(full)", f"#1 {'a' * 40}"]
)
def test_the_same_build_matches_however_it_is_printed(build):
    frames = [SHOW, Frame("bpf_prog_6deef7357e7b4530", 4, 99)]
    assert difference(VMLINUX, crash(kernel="6.1.0", build=build), frames) is None


@pytest.mark.parametrize(
    ("fields", "frame", "said"),
    [
        ({"kernel": "6.1.1"}, SHOW, "for 6.1.0, not 6.1.1"),
        ({"build": "#12"}, SHOW, "not #12"),
        ({"build": "#1  Debian 6.1.5-2"}, SHOW, "not #1 Debian 6.1.5-2"),
        ({"build_ids": {"vmlinux": "b" * 40}}, SHOW, "build id"),
        ({"build_ids": {"m": "b" * 40}}, Frame("show", 4, 16, "m"), "build id"),
        ({}, Frame("show", 4, 48), "show has another size"),
        ({}, Frame("store", 4, 16), "none of the functions"),
    ],
)
def test_another_build_is_noticed(fields, frame, said):
    assert said in difference(VMLINUX, crash(**fields), [frame])

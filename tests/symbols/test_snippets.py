import pytest

from oopswatch.kernel import FAULT_LABEL, Frame, Trace
from oopswatch.symbols import Symbols
from oopswatch.symbols.snippets import revision_of
from tests.support.stores import crash

TREE = {("v6.9", "fs/a.c"): "".join(f"\tline {number}\f\n" for number in range(1, 21))}


def snippet(**fields):
    told = crash(**{"kernel": "6.9.0", "function": "f"} | fields)
    return Symbols().view(told, lambda *place: TREE.get(place)).snippet


def located(function, line, **fields):
    return Frame(function, file="fs/a.c", line=line, **fields)


@pytest.mark.parametrize(
    ("release", "revision"),
    [
        ("6.9.0", "v6.9"),
        ("6.9.0-rc3", "v6.9-rc3"),
        ("6.1.100", "v6.1.100"),
        ("6.9.0-rc1-syzkaller-00012-g0123456789ab", "0123456789ab"),
        ("6.9.0-rc1-next-20240328", "next-20240328"),
        *((each, None) for each in ("6.9.0+", "6.9.0-00012-g0123456789ab-dirty", None)),
        *((each, None) for each in ("6.1.0-59-amd64", "6.9.0-mine", "--output=x")),
    ],
)
def test_only_a_release_that_names_its_source_has_a_revision(release, revision):
    assert revision_of(release) == revision


def test_the_kernels_own_line_needs_no_symbols():
    shown = snippet(source_line="./fs/a.c:2")
    assert (shown.file, shown.line, shown.origin) == ("fs/a.c", 2, "v6.9")
    assert shown.lines == {number: f"        line {number}" for number in range(1, 6)}


def test_the_blamed_functions_line_is_shown_and_not_a_helpers():
    fault = Trace(FAULT_LABEL, (located("memcpy", 3),))
    frames = (located("f", 5, reliable=False), located("f.cold", 19), located("caller", 9))
    assert list(snippet(traces=(fault,), frames=frames).lines) == [16, 17, 18, 19, 20]


@pytest.mark.parametrize(
    "fields",
    [
        {"source_line": "fs/a.c:21"},
        {"source_line": "fs/b.c:1"},
        {"source_line": "fs/a.c:2", "kernel": "6.9.0+"},
        {"frames": (located("caller", 9),)},
        {"frames": (located("f", 9, module="mine"),), "out_of_tree": ("mine",)},
    ],
)
def test_no_lines_are_better_than_the_wrong_ones(fields):
    assert snippet(**fields) is None


@pytest.mark.parametrize(
    ("release", "package"),
    [
        ("6.1.0-59-cloud-amd64", "linux-image-6.1.0-59-cloud-amd64-dbg"),
        ("6.12.48+deb13-amd64", "linux-image-6.12.48+deb13-amd64-dbg"),
        ("6.8.0-45-generic", "linux-image-6.8.0-45-generic-dbgsym"),
        ("5.14.0-427.el9.x86_64", "kernel-debuginfo-5.14.0-427.el9.x86_64"),
        ("6.4.0-150600.23.7-default", "kernel-default-debuginfo"),
        ("6.9.0-rc1", None),
    ],
)
def test_the_package_with_the_symbols_is_named_while_they_are_missing(release, package):
    bare, known = Frame("f", 1, 9), Frame("f", 1, 9, file="fs/a.c", line=1)
    assert Symbols().view(crash(kernel=release, frames=(bare,))).missing_package == package
    assert Symbols().view(crash(kernel=release, frames=(known,))).missing_package is None

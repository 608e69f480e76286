"""Releases are ordered as those who name them mean it, and a fix covers what was built after it."""

import pytest

from oopswatch.grouping.releases import has_fix, is_older

DEBIAN = "#1  Debian 6.1.195-1"
UBUNTU = (
    "Linux version 5.15.0-60-generic (user@host) (gcc (Ubuntu 9.4.0-1ubuntu1) 9.4.0, GNU ld 2.34)"
    " #66-Ubuntu SMP Wed Jan 25 09:41:30 UTC 2023 (Ubuntu 5.15.0-60.66-generic 5.15.78)"
)


@pytest.mark.parametrize(
    ("older", "newer"),
    [
        ("6.9.12", "6.10"),
        ("2.6.32.71", "2.6.33-rc1"),
        ("6.9.0-rc2", "v6.9-rc10"),
        ("6.9.0-0.rc3.fc41", "6.9.0-1.fc41"),
        ("6.1.0-9-amd64", "6.1.0-21-amd64"),
        ("5.14.0-427.el9", "5.14.0-427.13.1.el9_4"),
        ("6.9.0-rc1", "6.9.0-rc1-00012-gabcdef"),
        ("6.9.0-next-20240501", "6.9.0-next-20240502"),
        ("6.12.0-rc3-syzkaller-00087-g99ff00aa", "6.12.0-rc3-syzkaller-00145-g12ab34cd"),
        ("6.12.0-rc3-syzkaller-g99ff00aa", "6.12.0-rc3-syzkaller-00145-g12ab34cd"),
        ("6.12.0-061200rc3-generic", "6.12.0-061200rc7-generic"),
        ("6.12.0-061200rc7-generic", "6.12.0-061200-generic"),
        ("6.9.0-0.rc3.20240409git9c71fdf0.31.fc41", "6.9.0-0.rc3.20240412git586b5dfb.34.fc41"),
        ("6.6.52-rt43", "6.6.52-rt44"),
        ("6.9.3-arch1-2", "6.9.3-arch2-1"),
        ("6.1.0-0.deb11.13-amd64", "6.1.0-0.deb11.21-amd64"),
    ],
)
def test_releases_are_ordered(older, newer):
    assert (is_older(older, newer), is_older(newer, older)) == (True, False)


@pytest.mark.parametrize(
    "pair",
    [
        ("6.9.0-g12ab", "6.9.0-g99ff"),
        ("6.1.0-21-amd64", "6.1.0-21"),
        ("6.9.0-mine-00087-g12ab", "6.9.0-yours-00145-g99ff"),
        ("mine", "6.1"),
    ],
)
def test_some_releases_have_no_order(pair):
    assert not is_older(*pair)
    assert not is_older(*reversed(pair))


@pytest.mark.parametrize(
    ("kernel", "fixed_in", "expected"),
    [
        (("6.1.0-60-amd64", DEBIAN), ["6.1.190"], True),
        (("6.1.0-60-amd64", DEBIAN), ["6.1.196"], False),
        (("6.1.0-60-amd64", DEBIAN), ["6.1.0-61-amd64"], False),
        (("6.1.0-60-amd64", DEBIAN), ["6.2"], False),
        (("5.15.0-60-generic", "#66-Ubuntu", UBUNTU), ["5.15.78"], True),
        (("5.15.0-60-generic", "#66-Ubuntu", UBUNTU), ["5.15.79"], False),
        (("5.15.0-60-generic", "#66-Ubuntu"), ["5.15.79"], None),
        (("5.15.0-00012-gabcdef",), ["5.15.79"], False),
        (("6.2.0",), ["6.1.50"], True),
        (("6.2.0",), ["v6.1.50", "v6.6-rc1"], False),
        (("6.1.50",), ["v6.1.50", "v6.6-rc1"], True),
        (("6.7.3",), ["v6.1.50", "v6.6-rc1"], True),
        (("mine",), ["6.1.50"], True),
    ],
)
def test_a_fix_covers_what_was_built_from_it(kernel, fixed_in, expected):
    assert has_fix(kernel[0], fixed_in, *kernel[1:]) is expected

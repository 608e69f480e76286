"""The order of kernel releases, and whether one has a fix."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

_RELEASE = re.compile(
    r"""v?(?P<version>[0-9]{1,9}(?:\.[0-9]{1,9})+)
    (?:[-~](?:0\.|[0-9]{6})?rc(?P<rc>[0-9]{1,9}))?  # Fedora's 6.9.0-0.rc3, Ubuntu's -060900rc3.
    (?P<local>\S*)""",
    re.VERBOSE,
)
_COMMIT = re.compile(r"(?:-g|git)[0-9a-f]{4,}\b")
_PART = re.compile(r"(?P<separator>[-.]?)(?:(?P<number>[0-9]{1,18})|[a-zA-Z]+)")
_PACKAGED = re.compile(r"\b(?:Debian|Ubuntu \S+) ([0-9][^\s)]*)")
"""Debian prints its package's version after the build number; Ubuntu, upstream's in its banner."""


class Version(NamedTuple):
    """The upstream part of a release or a tag. An older one sorts first."""

    series: tuple[int, ...]
    """Such as (6, 1)."""
    stable: tuple[int, ...]
    """Such as (50,); empty for a mainline release."""
    rc: float
    """Infinite for a final release."""


def version_of(release: str) -> Version | None:
    """The upstream version that a release or a tag starts with, if it starts with one."""
    if not (found := _RELEASE.fullmatch(release)):
        return None
    numbers = tuple(map(int, found["version"].split(".")))
    length = 3 if numbers[:2] == (2, 6) else 2
    stable = numbers[length:] if any(numbers[length:]) else ()
    return Version(numbers[:length], stable, int(found["rc"]) if found["rc"] else math.inf)


def upstream_release(release: str, build: str | None, banner: str | None) -> str:
    """The release that a kernel was built from, which Debian's and Ubuntu's names do not say."""
    own = version_of(release)
    for named in _PACKAGED.findall(f"{build}\n{banner}"):
        # A banner names the compiler's package too.
        if own and (version := version_of(named)) and version.series == own.series:
            return str(named)
    return release


def is_older(release: str, other: str) -> bool:
    """Whether `release` is certainly the older. Commit hashes and local names have no order."""
    first, second = version_of(release), version_of(other)
    if first and second:
        return first < second or (first == second and _is_earlier(_local(release), _local(other)))
    return False


def has_fix(
    release: str, fixed_in: Sequence[str], build: str | None = None, banner: str | None = None
) -> bool | None:
    """Whether a kernel has a fix. None if its name hides the stable release that would tell.

    `fixed_in` is the first fixed release of each series. One covers all later series too if it is
    of mainline, or the only one.
    """
    own = version_of(release)
    verdicts: list[bool | None] = []
    for fix in fixed_in:
        fixed = version_of(fix)
        if not (own and fixed and fixed.stable):
            verdicts.append(not is_older(release, fix))
        elif own.series != fixed.series:
            verdicts.append(len(fixed_in) == 1 and own > fixed)
        else:
            upstream = release if own.stable else upstream_release(release, build, banner)
            is_hidden = upstream == release and not own.stable and _is_packaged(release)
            verdicts.append(None if is_hidden else not is_older(upstream, fix))
    return any(verdicts) or (None if None in verdicts else False)


def _is_packaged(release: str) -> bool:
    """Whether a distribution's number follows the version, and not a count of commits."""
    local = _local(release)
    return bool(local and local[0]["number"]) and not _COMMIT.search(release)


def _local(release: str) -> list[re.Match[str]]:
    found = _RELEASE.fullmatch(release)
    return list(_PART.finditer(_COMMIT.sub("", found["local"]))) if found else []


def _is_earlier(one: Sequence[re.Match[str]], other: Sequence[re.Match[str]]) -> bool:
    """Whether the first part in which two local versions differ is a lower or missing number."""
    for first, second in zip(one, other, strict=False):
        if first["number"] and second["number"]:
            if int(first["number"]) != int(second["number"]):
                return int(first["number"]) < int(second["number"])
        elif first[0] != second[0]:
            return bool(second["number"]) and second["separator"] == "."  # 427.el9, 427.13.el9
    return any(part["number"] and part["separator"] for part in other[len(one) :])

"""Telling which of two kernel releases is the older."""

import math
import re

_RELEASE = re.compile(
    r"""v?(?P<version>[0-9]{1,9}(?:\.[0-9]{1,9})+)
    (?:-(?:0\.)?rc(?P<rc>[0-9]{1,9}))?  # Fedora writes 6.9.0-0.rc3.
    (?:-next)?
    (?P<numbers>(?:[-.][0-9]{1,9}(?![0-9a-z]))*)  # A distribution's, or commits since the tag.
    (?P<rest>\S*)""",
    re.VERBOSE,
)


def is_release(text: str) -> bool:
    """Whether `is_older` can place it."""
    return _RELEASE.fullmatch(text) is not None


def is_older(release: str, other: str) -> bool:
    """Whether `release` is certainly the older. Commit hashes and local names have no order."""
    first, second = _RELEASE.fullmatch(release), _RELEASE.fullmatch(other)
    if not (first and second):
        return False
    if _upstream(first) != _upstream(second):
        return _upstream(first) < _upstream(second)
    if first["rest"] and not first["numbers"]:
        return False
    return _numbers(first["numbers"]) < _numbers(second["numbers"])


def _upstream(release: re.Match[str]) -> tuple[list[int], float]:
    version = _numbers(release["version"])
    return version + [0] * (4 - len(version)), int(release["rc"]) if release["rc"] else math.inf


def _numbers(text: str) -> list[int]:
    return [int(number) for number in re.findall("[0-9]+", text)]

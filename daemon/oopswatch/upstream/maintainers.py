"""Asks a kernel tree's get_maintainer.pl who is responsible for a file."""

import os
import subprocess
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from oopswatch.kernel import Crash, name_of
from oopswatch.stacks import stacks_of

TIMEOUT_S = 60
"""The script needs a second or two."""

_SCRIPT = "scripts/get_maintainer.pl"
# Who touched a file lately is left out: that search is slow, and they did not ask for mail.
_OPTIONS = ("--no-git", "--no-git-fallback", "--no-rolestats", "--no-tree")


class MaintainersError(Exception):
    """The tree cannot say who is responsible. The message is for people."""


class Maintainers(NamedTuple):
    """Mail addresses."""

    people: list[str]
    lists: list[str]


def check_tree(tree: Path) -> None:
    """Raise MaintainersError unless the folder is a kernel's source tree."""
    for name in (_SCRIPT, "MAINTAINERS"):
        if not (tree / name).is_file():
            raise MaintainersError(f"{tree} is not a kernel source tree: it has no {name}")


def blamed_file(crash: Crash, tree: Path) -> str | None:
    """The source file of the blamed function, if the crash names one that the tree has."""
    for file in _candidate_files(crash):
        # The name is console text, and may start with the folder in which the kernel was built.
        parts = PurePosixPath(file.lstrip("/")).parts
        for start in range(len(parts) - 1):
            path = "/".join(parts[start:])
            if ".." not in parts[start:] and os.path.isfile(tree / path):  # noqa: PTH113 - Path's raises on a long name
                return path
    return None


def maintainers_of(file: str, tree: Path) -> Maintainers:
    """The maintainers, reviewers and mailing lists of one of the tree's files."""
    return Maintainers(_ask(tree, file, "--no-l"), _ask(tree, file, "--no-m", "--no-r"))


def _candidate_files(crash: Crash) -> Iterator[str]:
    for frame in stacks_of(crash).frames:
        if frame.file and name_of(frame.function) == crash.function:
            yield frame.file
    if crash.file:
        yield crash.file


def _ask(tree: Path, file: str, *options: str) -> list[str]:
    try:
        return subprocess.run(
            ["perl", _SCRIPT, *_OPTIONS, *options, "--file", f"./{file}"],
            cwd=tree,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=TIMEOUT_S,
            check=True,
        ).stdout.splitlines()
    except subprocess.CalledProcessError as error:
        raise MaintainersError(f"{tree / _SCRIPT} failed: {error.stderr.strip()}") from error
    except (OSError, subprocess.TimeoutExpired) as error:
        raise MaintainersError(f"cannot run {tree / _SCRIPT} with perl: {error}") from error

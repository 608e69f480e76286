"""Finds the source file of a crash, and asks a kernel tree who maintains that file."""

import os
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from oopswatch.kernel import Crash, name_of, stacks_of
from oopswatch.kernelmap import KernelMap

TIMEOUT_S = 60
"""The script needs a second or two."""

_SCRIPT = "scripts/get_maintainer.pl"
# Who touched a file lately is left out: that search is slow, and they did not ask for mail.
_OPTIONS = ("--no-git", "--no-git-fallback", "--no-rolestats", "--no-tree")


class MaintainersError(Exception):
    """The tree cannot say who is responsible. The message is for people."""


class Recipients(NamedTuple):
    """Mail addresses."""

    people: list[str]
    lists: list[str]


def check_tree(tree: Path) -> None:
    """Raise MaintainersError unless the folder is a kernel's source tree."""
    for name in (_SCRIPT, "MAINTAINERS"):
        if not (tree / name).is_file():
            raise MaintainersError(f"{tree} is not a kernel source tree: it has no {name}")


def source_files(crash: Crash, kernel_map: KernelMap) -> Iterator[str]:
    """Paths that the blamed function's source file may have in its tree, the surest first."""
    if crash.file:
        yield crash.file
    for frame in stacks_of(crash).frames:
        if frame.file and frame.reliable and name_of(frame.function) == crash.function:
            # A path from symbols may start with the folder in which the kernel was built.
            parts = [part for part in frame.file.split("/") if part not in ("", ".", "..")]
            yield from ("/".join(parts[start:]) for start in range(len(parts) - 1))
            break


def file_in_tree(crash: Crash, kernel_map: KernelMap, tree: Path) -> str | None:
    """The blamed function's source file, if the tree has it."""
    files = source_files(crash, kernel_map)
    return next((file for file in files if os.path.isfile(tree / file)), None)  # noqa: PTH113 - Path's raises on a long name


def maintainers_of(file: str, tree: Path) -> Recipients:
    """The maintainers, reviewers and mailing lists of one of the tree's files."""
    return Recipients(_ask(tree, file, "--no-l"), _ask(tree, file, "--no-m", "--no-r"))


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

"""Finds the source file of a crash, and asks a kernel tree who maintains that file."""

import os
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from oopswatch.kernel import Crash, name_of, stacks_of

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


def has_maintainers(tree: Path) -> bool:
    """Whether the folder holds a kernel's source, which a bare clone does not."""
    return all(os.path.isfile(tree / name) for name in (_SCRIPT, "MAINTAINERS"))  # noqa: PTH113


def source_files(crash: Crash) -> Iterator[str]:
    """Paths that the blamed function's source file may have in its tree, the surest first."""
    if crash.file:
        yield crash.file
    for frame in stacks_of(crash).frames:
        if frame.file and frame.reliable and name_of(frame.function) == crash.function:
            # A path from symbols may start with the folder in which the kernel was built.
            parts = [part for part in frame.file.split("/") if part not in ("", ".", "..")]
            yield from ("/".join(parts[start:]) for start in range(len(parts) - 1))
            break


def suspect_files(crash: Crash) -> list[str]:
    """The first suspect's source file, if that is known."""
    return [each.file for each in crash.suspects[:1] if each.file]


def maintainers_of(crash: Crash, tree: Path) -> Recipients | None:
    """The people and lists of the first suspect and the blamed function, if the tree has either."""
    own, suspect = (
        [file for file in files if os.path.isfile(tree / file)][:1]  # noqa: PTH113 - Path's can raise
        for files in (source_files(crash), suspect_files(crash))
    )
    if not (files := list(dict.fromkeys(suspect + own))):
        return None
    return Recipients(_ask(tree, files, "--no-l"), _ask(tree, files, "--no-m", "--no-r"))


def _ask(tree: Path, files: Sequence[str], *options: str) -> list[str]:
    try:
        return subprocess.run(
            ["perl", _SCRIPT, *_OPTIONS, *options, "--file", *(f"./{file}" for file in files)],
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

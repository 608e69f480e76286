"""Starts a command, and ends it with all that it started.

The command stays in our process group, or it could not read the keyboard. So its descendants,
such as a guest that a script started, are found through /proc.
"""

import ctypes
import os
import signal
import subprocess
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

KILL_AFTER_S = 3.0
"""QEMU needs a moment to flush its disks, and CI systems soon follow their SIGTERM by SIGKILL."""

_PR_SET_PDEATHSIG = 1


class _Process(NamedTuple):
    pid: int
    started: bytes
    """Its start time, which tells it from a later process with the same id."""


class ProcessTree:
    """A running command, with its descendants. Raises `OSError` if it cannot be started."""

    def __init__(self, arguments: Sequence[str], stdout: int, stderr: int) -> None:
        prctl = ctypes.CDLL(None).prctl
        self._child = subprocess.Popen(
            arguments,
            stdout=stdout,
            stderr=stderr,
            close_fds=False,  # QEMU and make are handed descriptors by number.
            preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL),
        )
        self._signalled: set[_Process] = set()
        self._kill_at: float | None = None

    @property
    def status(self) -> int | None:
        """As `subprocess` gives it; None while it runs, or anything that was told to stop does."""
        self._signalled = {each for each in self._signalled if _is_running(each)}
        status = self._child.poll()
        return None if self._signalled else status

    def stop(self, now: float) -> None:
        """Send SIGTERM to it and its descendants, or SIGKILL if that was KILL_AFTER_S ago."""
        if self._kill_at is None:
            self._kill_at = now + KILL_AFTER_S
            self._signal(signal.SIGTERM)
        elif now >= self._kill_at:
            self._signal(signal.SIGKILL)

    def _signal(self, number: signal.Signals) -> None:
        roots = [each.pid for each in self._signalled if _is_running(each)]
        if self._child.poll() is None:
            roots.append(self._child.pid)
        self._signalled = set()
        for each in _with_descendants(roots):
            with suppress(ProcessLookupError, PermissionError):  # sudo passes it on for us.
                os.kill(each.pid, number)
                self._signalled.add(each)


def _with_descendants(roots: Iterable[int]) -> list[_Process]:
    """These processes and their descendants, parents first."""
    found, children = {}, defaultdict(list)
    for pid in (int(path.name) for path in Path("/proc").glob("[0-9]*")):
        if facts := _look_up(pid):
            found[pid], parent = facts
            children[parent].append(pid)
    family = [pid for pid in roots if pid in found]
    for pid in family:
        family += children.pop(pid, ())
    return [found[pid] for pid in dict.fromkeys(family)]


def _is_running(process: _Process) -> bool:
    facts = _look_up(process.pid)
    return facts is not None and facts[0] == process


def _look_up(pid: int) -> tuple[_Process, int] | None:
    """A process and its parent's id; None if it has ended."""
    try:
        stat = Path(f"/proc/{pid}/stat").read_bytes()
    except OSError:
        return None
    state, parent, *rest = stat.rpartition(b")")[2].split()
    return None if state == b"Z" else (_Process(pid, started=rest[17]), int(parent))

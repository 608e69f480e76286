"""How each console is doing. The daemon keeps a copy in the state folder, for commands to read."""

import asyncio
import fcntl
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from msgspec import ValidationError, convert, to_builtins

from oopswatch.consoles.status import ConsoleStatus
from oopswatch.runtime.clock import Clock, to_rfc3339, to_unix_s

FILE_NAME = "consoles.json"
_LOCK_NAME = "consoles.lock"
_TIMES = ("since", "last_output")

INTERVAL_S = 2.0
"""How far behind `oopswatch consoles` can be. An unchanged list is not written again."""

STARTING_INTERVAL_S = 0.25

REST_PER_WORK = 20
"""A list so long that it is slow to write is written less often, in a twentieth of the time."""


class SnapshotError(Exception):
    """The copy cannot be read. The message is for people."""


def as_json(status: ConsoleStatus) -> dict[str, Any]:
    """A status as the API, the commands and the saved copy give it, with times in RFC 3339."""
    record: dict[str, Any] = to_builtins(status, enc_hook=dict)
    del record["behind"]
    return record | {name: to_rfc3339(record[name]) for name in _TIMES if record[name] is not None}


def from_json(record: Mapping[str, Any]) -> ConsoleStatus:
    """The inverse of `as_json`. Raises KeyError, TypeError or ValueError for anything else."""
    times = {name: record[name] and to_unix_s(record[name], -1) for name in _TIMES}
    try:
        return convert({**record, **times}, ConsoleStatus)
    except ValidationError as error:  # It is no ValueError in msgspec 0.19.
        raise ValueError(str(error)) from error


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Let readers know that the copy is being kept up to date. The lock ends with the process."""
    with (folder / _LOCK_NAME).open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


async def keep_current(
    folder: Path, statuses: Callable[[], Sequence[ConsoleStatus]], clock: Clock
) -> None:
    """Keep the copy up to date until cancelled."""
    saved: Sequence[ConsoleStatus] = ()
    with ExitStack() as stack:
        with suppress(OSError):  # A full disk is the store's to report.
            stack.enter_context(_locked(folder))
        while True:
            began = clock.monotonic()
            # There are none only while the daemon starts or stops, which must not wipe the copy.
            if (latest := statuses()) and latest != saved:
                with suppress(OSError):
                    await asyncio.to_thread(save, folder, latest)
                    saved = latest
            rest_s = (clock.monotonic() - began) * REST_PER_WORK
            await clock.sleep(max(INTERVAL_S if saved else STARTING_INTERVAL_S, rest_s))


def save(folder: Path, consoles: Iterable[ConsoleStatus]) -> None:
    """Replace the copy, so that a reader sees the old one or the new."""
    draft = folder / f"{FILE_NAME}.new"
    draft.write_text(json.dumps([as_json(console) for console in consoles]))
    draft.replace(folder / FILE_NAME)


def load(folder: Path) -> list[ConsoleStatus]:
    """The consoles as the daemon last saw them."""
    path = folder / FILE_NAME
    try:
        return [from_json(record) for record in json.loads(path.read_bytes())]
    except FileNotFoundError:
        raise SnapshotError(
            f"no list of consoles in {folder}: is that the right --state?"
        ) from None
    except OSError as error:
        raise SnapshotError(f"{path}: {error.strerror}") from error
    except (ValueError, KeyError, TypeError):
        raise SnapshotError(
            f"{path} is damaged; the daemon writes it anew when it starts"
        ) from None


def is_current(folder: Path) -> bool:
    """Whether a running daemon is keeping the copy."""
    try:
        with (folder / _LOCK_NAME).open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False

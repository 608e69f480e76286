"""What a parser carries from one episode to the next, and across a restart."""

import json
from collections.abc import Iterable
from itertools import islice, pairwise
from typing import Any
from zlib import crc32

from oopswatch.kernel.calls import pair_key
from oopswatch.kernel.encoding import Encoding
from oopswatch.kernel.limits import MAX_HOSTS
from oopswatch.kernel.record import Record

_VERSION = 1
_MAX_CALLS = 256
_MAX_HEADERS = 32


class Memory:
    """Small enough to be stored with every cursor."""

    def __init__(self, saved: str = "") -> None:
        """Text that is not understood is no error: it only costs what had been learnt."""
        found = _load(saved)
        self.encoding: Encoding = found.get("encoding", "unknown")
        self.calls: dict[int, None] = dict.fromkeys(found.get("calls", ()))
        """Calls seen in clean stacks, oldest first."""
        self._headers: list[list[Any]] = found.get("headers", [])
        self._clock_s: float = found.get("clock_s", 0.0)
        self._expects_boot: dict[str, bool] = found.get("expects_boot", {})

    def save(self) -> str:
        """As text for the constructor."""
        saved = {
            "version": _VERSION,
            "encoding": self.encoding,
            "calls": list(self.calls),
            "headers": self._headers,
            "clock_s": self._clock_s,
            "expects_boot": self._expects_boot,
        }
        return json.dumps(saved, separators=(",", ":"))

    def learn_calls(self, stack: Iterable[str]) -> None:
        """Remember who called whom in a stack that is not in doubt."""
        self.calls.update(dict.fromkeys(pair_key(*pair) for pair in pairwise(stack)))
        for key in list(islice(self.calls, max(0, len(self.calls) - _MAX_CALLS))):
            del self.calls[key]

    def is_replay(self, header: Record, clock_s: float) -> bool:
        """Note a crash's header, and say whether it was seen before, as `dmesg` shows it again.

        The same words at the same microsecond are a replay, unless the clock stood still or the
        kernel has died since. The same words in another wrapper are one unless the uptimes differ.
        """
        words, wrapper = crc32(header.text.strip().encode()), _style(header)
        for seen, uptime_s, style, host, alive in self._headers:
            if seen != words or (host and header.host and host != header.host):
                continue
            if style != wrapper and (
                uptime_s == header.uptime_s or None in (uptime_s, header.uptime_s)
            ):
                return True
            if (
                uptime_s
                and uptime_s == header.uptime_s
                and alive
                and max(clock_s, self._clock_s) > uptime_s
            ):
                return True
        self._headers.append([words, header.uptime_s, wrapper, header.host, True])
        del self._headers[:-_MAX_HEADERS]
        return False

    def note_clock(self, uptime_s: float | None) -> None:
        """The uptime at which the latest crash ended."""
        self._clock_s = max(self._clock_s, uptime_s or 0.0)

    def note_death(self, host: str | None) -> None:
        """The kernel panicked or shut down."""
        for header in self._headers:
            header[-1] &= header[-2] != host
        self.expect_boot(host, True)

    def expect_boot(self, host: str | None, expected: bool) -> None:
        """Say whether the next boot of this machine will have been announced."""
        if len(self._expects_boot) < MAX_HOSTS or (host or "") in self._expects_boot:
            self._expects_boot[host or ""] = expected

    def expects_boot(self, host: str | None) -> bool | None:
        """None if the machine has not been seen to boot, crash or shut down."""
        return self._expects_boot.get(host or "")


def _style(record: Record) -> str:
    """The kind of wrapper, coarsely: a prompt before a line, or a new date, makes no difference."""
    has_level = record.wrapper.startswith(("<", "kern"))
    return f"{record.uptime_s is not None:d}{has_level:d}{'kernel' in record.wrapper:d}"


def _load(saved: str) -> dict[str, Any]:
    try:
        found = json.loads(saved)
    except ValueError:
        return {}
    return found if isinstance(found, dict) and found.get("version") == _VERSION else {}

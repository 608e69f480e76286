"""Importing old logs into a state folder, whether or not a daemon is using it."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from oopswatch.kernel import excerpt_of, parse, with_excerpt
from oopswatch.logfiles import Log
from oopswatch.runtime.clock import Clock, to_rfc3339
from oopswatch.store import Batch, KernelRun, ParserSetup, importing
from oopswatch.text import counted

BATCH_RECORDS = 100
"""Crashes and boots in one transaction: about a tenth of a second, for which a daemon waits."""

_STAMP = rb"^\r?(?:<\d+>)?\[ *(\d{1,9}\.\d{6})\]"
_LAST_STAMP = re.compile(rb"(?s:.*)" + _STAMP, re.MULTILINE)
_STAMP_AFTER_A_SECOND = re.compile(rb"^\r?(?:<\d+>)?\[ *([1-9]\d*\.\d{6})\]", re.MULTILINE)
_BANNER = re.compile(_STAMP + rb"(?:\[ *[TC]\d+\])? Linux version (\d[!-~]{0,64}) ", re.MULTILINE)
_MAX_LINE_BYTES = 4096


@dataclass(slots=True)
class Summary:
    """What an import has done so far."""

    logs: int = 0
    crashes: int = 0
    """Those found, whether or not they were stored already."""
    new_crashes: int = 0
    new_bugs: int = 0

    def sentences(self) -> list[str]:
        """The summary, for people."""
        imported = (
            f"Imported {counted(self.new_crashes, 'crash', 'crashes')} from "
            f"{counted(self.logs, 'log')}: {counted(self.new_bugs, 'new bug')}."
        )
        if known := self.crashes - self.new_crashes:
            return [imported, f"{counted(known, 'crash was', 'crashes were')} stored already."]
        return [imported]


@dataclass(slots=True)
class _Boot:
    """A boot whose banner is in the log."""

    offset: int
    kernel: str
    uptime_s: float = 0
    """Of its last line so far."""
    fingerprint: str = ""
    """An early timestamp, which tells it from the boot in another log that had the same name."""


class Importer:
    """Parses logs and stores their crashes. It blocks, and raises StoreError."""

    def __init__(self, folder: Path, clock: Clock, parser: ParserSetup) -> None:
        self._folder, self._clock, self._parser = folder, clock, parser
        importing.prepare(folder, self._parser)
        self.summary = Summary()
        self._crashes: list[Batch] = []
        self._runs: dict[str, KernelRun] = {}

    def add(self, log: Log, identity: str, labels: Mapping[str, str]) -> None:
        """Import one log. A crash at the same place under the same `identity` is counted once.

        The labels `machine` and `kernel` also name the log's machine and its kernel release.
        """
        self.summary.logs += 1
        ended = self._clock.now() if log.modified_at is None else log.modified_at
        boots: list[_Boot] = []
        chunks = _noting_boots(log.chunks, boots)
        for found in parse(chunks, log.name, written_by=log.written_by, **self._parser.settings):
            boot = next((each for each in reversed(boots) if each.offset <= found.offset), None)
            crash = replace(
                with_excerpt(found, excerpt_of(found)),
                id=_digest(identity, found.offset, found.uptime_s or found.title),
                time=found.time or to_rfc3339(ended),
                labels=labels,
                kernel=found.kernel or (boot.kernel if boot else labels.get("kernel")),
            )
            is_timed = boot is not None and boot.kernel == crash.kernel
            self._crashes.append(
                Batch(
                    "import",
                    [crash],
                    None,
                    labels.get("machine"),
                    is_imported=True,
                    is_timed=is_timed,
                )
            )
            self._flush_if_full()
        for boot in boots:
            started = ended - boot.uptime_s
            run = KernelRun(log.name, boot.kernel, started, ended, labels, labels.get("machine"))
            self._runs[_digest(identity, boot.offset, boot.kernel, boot.fingerprint)] = run
            self._flush_if_full()

    def flush(self) -> Summary:
        """Store what is still waiting. Call it after the last log."""
        results = importing.commit(
            self._folder, self._crashes, self._runs, self._parser, self._clock.now()
        )
        self._crashes, self._runs = [], {}
        self.summary.crashes += len(results)
        self.summary.new_crashes += sum(result.counted for result in results)
        self.summary.new_bugs += sum(result.before is None for result in results)
        return self.summary

    def _flush_if_full(self) -> None:
        if len(self._crashes) + len(self._runs) >= BATCH_RECORDS:
            self.flush()


def _noting_boots(chunks: Iterable[bytes], boots: list[_Boot]) -> Iterator[bytes]:
    """Pass the chunks on, and add each boot to `boots` before its crashes can be parsed.

    Only timestamps that start their lines are read: a log with prefixes may mix several machines.
    """
    partial_line, offset = b"", 0
    for chunk in chunks:
        text, start = partial_line + chunk, 0
        for banner in _BANNER.finditer(text) if b"Linux version" in text else ():
            _note_uptime(boots, text[start : banner.start()])
            start = banner.start()
            banner_offset = offset - len(partial_line) + start
            if not boots or boots[-1].offset != banner_offset:
                boots.append(_Boot(banner_offset, banner[2].decode()))
        _note_uptime(boots, text[start:])
        partial_line, offset = text.rpartition(b"\n")[2][-_MAX_LINE_BYTES:], offset + len(chunk)
        yield chunk


def _note_uptime(boots: list[_Boot], text: bytes) -> None:
    if boots and (last := _LAST_STAMP.match(text)):
        boot = boots[-1]
        boot.uptime_s = max(boot.uptime_s, float(last[1]))
        if not boot.fingerprint and (early := _STAMP_AFTER_A_SECOND.search(text)):
            boot.fingerprint = early[1].decode()


def _digest(*parts: object) -> str:
    return hashlib.blake2b(json.dumps(parts).encode(), digest_size=12).hexdigest()

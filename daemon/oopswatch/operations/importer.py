"""Importing old logs into a state folder, whether or not a daemon is using it."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from oopswatch.kernel import Boot, excerpt_of, parse_events, with_excerpt
from oopswatch.logfiles import Log
from oopswatch.runtime.clock import Clock, to_rfc3339, to_unix_s
from oopswatch.store import Batch, DirectStore, ImportedBoot, KernelRun, ParserSetup
from oopswatch.text import counted

BATCH_RECORDS = 100
"""Crashes and boots in one transaction: about a tenth of a second, for which a daemon waits."""

MAX_LISTED_BUGS = 100

_COMPRESSION_SUFFIX = re.compile(r"\.(gz|xz|lzma|zst|bz2)$")
_STOCK_PATH = re.compile(
    r"(?:var|logs?|console|serial|dmesg|kernel|kern|messages|syslog|output|vmcore|txt|[\W\d])*+"
)
"""A path within an archive that says nothing of whose log it is."""


@dataclass(slots=True)
class Summary:
    """What an import has done so far."""

    logs: int = 0
    crashes: int = 0
    """Those found, whether or not they were stored already."""
    new_crashes: int = 0
    new_bugs: int = 0
    bugs: list[str] = field(default_factory=list)
    """The ids of the first bugs that it found."""

    def sentences(self) -> list[str]:
        """The summary, for people."""
        imported = (
            f"Imported {counted(self.new_crashes, 'crash', 'crashes')} from "
            f"{counted(self.logs, 'log')}: {counted(self.new_bugs, 'new bug')}."
        )
        if known := self.crashes - self.new_crashes:
            return [imported, f"{counted(known, 'crash was', 'crashes were')} stored already."]
        return [imported]


class Importer:
    """Parses logs and stores their crashes. It blocks, and raises StoreError."""

    def __init__(self, folder: Path, clock: Clock, parser: ParserSetup) -> None:
        self._store, self._clock, self._parser = DirectStore(folder), clock, parser
        self._store.prepare(parser)
        self.summary = Summary()
        self._crashes: list[Batch] = []
        self._boots: list[ImportedBoot] = []

    def add_upload(self, log: Log, name: str, digest: str, labels: Mapping[str, str]) -> None:
        """`add`, for a log in the file `name`. One content counts once, under whatever name."""
        first_name = self._store.first_name_of(digest, _COMPRESSION_SUFFIX.sub("", name))
        self.add(
            log,
            f"upload:{first_name}/{labels.get('machine')}/{log.member}",
            labels,
            is_name_reused=True,
        )

    def add(
        self, log: Log, identity: str, labels: Mapping[str, str], *, is_name_reused: bool = False
    ) -> None:
        """Import one log. A crash at the same place under the same `identity` is counted once.

        If other logs may have that identity too, the crash's first lines count as well. The labels
        `machine` and `kernel` also name the log's machine and its kernel release.
        """
        self.summary.logs += 1
        identity = _COMPRESSION_SUFFIX.sub("", identity)
        written_at = self._clock.now() if log.modified_at is None else log.modified_at
        boots: dict[tuple[str | None, str | None], Boot] = {}
        crashes: defaultdict[tuple[str | None, str | None], list[str]] = defaultdict(list)
        settings = self._parser.settings
        for event in parse_events(log.chunks, log.name, written_by=log.written_by, **settings):
            if isinstance(event, Boot):
                boots[event.host, event.key] = event
                continue
            boot = boots.get((event.host, event.boot))
            place = (identity, event.offset, event.uptime_s or event.title)
            crash = replace(
                with_excerpt(event, excerpt_of(event)),
                id=_digest(*place, *event.report.split("\n")[: 2 * is_name_reused]),
                time=event.time or to_rfc3339(written_at),
                labels=labels,
                kernel=event.kernel or (boot and boot.kernel) or labels.get("kernel"),
            )
            crashes[event.host, event.boot].append(crash.id or "")
            machine = _machine(log, crash.host, labels)
            self._crashes.append(Batch("import", [crash], None, machine, is_imported=True))
            self._flush_if_full()
        for host in {host for host, _ in boots}:
            own = [boot for boot in boots.values() if boot.host == host]
            for before, boot, after in zip([None, *own], own, [*own[1:], None], strict=False):
                seconds = _length_s(boot, after) or 0
                started = to_unix_s(boot.time, written_at - seconds)
                kernel, machine = (
                    boot.kernel or labels.get("kernel", ""),
                    _machine(log, host, labels),
                )
                self._boots.append(
                    ImportedBoot(
                        _digest(identity, host, boot.key, boot.fingerprint),
                        KernelRun(
                            log.name, kernel, started, started + seconds, labels, machine, host
                        ),
                        follows_panic=before is not None and before.ended == "panic",
                        crashes=crashes[host, boot.key],
                    )
                )
                self._flush_if_full()

    def flush(self) -> Summary:
        """Store what is still waiting. Call it after the last log."""
        results = self._store.commit_imported(
            self._crashes, self._boots, self._parser, self._clock.now()
        )
        self._crashes, self._boots, summary = [], [], self.summary
        summary.crashes += len(results)
        summary.new_crashes += sum(result.counted for result in results)
        summary.new_bugs += sum(result.before is None for result in results)
        found = (result.bug.id for result in results if result.bug.count)
        summary.bugs = list(dict.fromkeys([*summary.bugs, *found]))[:MAX_LISTED_BUGS]
        return summary

    def _flush_if_full(self) -> None:
        if len(self._crashes) + len(self._boots) >= BATCH_RECORDS:
            self.flush()


def _length_s(boot: Boot, following: Boot | None) -> float | None:
    """How long a boot ran, if its shutdown or wall-clock dates tell.

    Its last line does not: a healthy machine prints nothing, and one that crashes does.
    """
    if boot.has_start and boot.ended == "shutdown" and boot.uptime_s:
        return boot.uptime_s
    ended_at = boot.ended_at or (following and following.time)
    if boot.has_start and boot.time and ended_at:
        return max(to_unix_s(ended_at, 0) - to_unix_s(boot.time, 0), 0) or None
    return None


def _machine(log: Log, host: str | None, labels: Mapping[str, str]) -> str | None:
    """The logs at one path in several archives are one machine's, unless they name their hosts."""
    path = _COMPRESSION_SUFFIX.sub("", log.member)
    return labels.get("machine") or (None if host or _STOCK_PATH.fullmatch(path) else path)


def _digest(*parts: object) -> str:
    return hashlib.blake2b(json.dumps(parts).encode(), digest_size=12).hexdigest()

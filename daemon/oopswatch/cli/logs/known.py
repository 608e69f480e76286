"""The bugs that `--known` and `--only` name."""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import chain

from oopswatch import kernel
from oopswatch.cli.logs.saved import Record, SavedError, is_saved_json, read_records, title_record
from oopswatch.cli.options import ParserArguments
from oopswatch.cli.terminal import Refusal
from oopswatch.kernel import Crash
from oopswatch.logfiles import read_logs

_RECORD_SUFFIXES = (".json", ".jsonl", ".log", ".txt")
_TITLES_NAMED = 5
_KERNEL_TEXT = re.compile(rb'(?m)^[^#"\n]*?(?:\[ *\d+\.\d{6}\]|\+0x[0-9a-f]+/0x|Linux version \d)')
"""What a log has and a list of titles has not: a timestamp, a frame or a boot banner."""


class BugSet:
    """Bugs, as the keys that tell whether a crash is one of them."""

    def __init__(self, records: Iterable[Record]) -> None:
        self._keys: set[str] = set()
        self._panic_keys: set[str] = set()
        for record in records:
            self._keys |= _keys_of(record)
            if record.get("panicked"):
                self._panic_keys |= _keys_of(record)

    def __contains__(self, crash: Crash) -> bool:
        return not self._keys.isdisjoint((crash.title, *crash.keys))

    def now_panics(self, crash: Crash) -> bool:
        """Whether the crash is one of the bugs and panicked, which no record of that bug did."""
        panicked_before = not self._panic_keys.isdisjoint((crash.title, *crash.keys))
        return crash.panicked and crash in self and not panicked_before


def known_bugs(paths: Iterable[str], settings: ParserArguments) -> BugSet:
    """The bugs that `--known` names. One that was resolved is left out: it should not return."""
    records = chain.from_iterable(_read(path, settings) for path in paths)
    return BugSet(record for record in records if record.get("state") != "resolved")


def wanted_bug(title_or_path: str, settings: ParserArguments) -> BugSet:
    """The one bug that `--only` names."""
    if not title_or_path.strip():
        raise Refusal("--only: expected a bug's title, or a file with its crash record")
    if title_or_path.lstrip().startswith("{"):
        records = _parse_list("--only", [os.fsencode(title_or_path)])
    elif os.path.exists(title_or_path) or _looks_like_path(title_or_path):  # noqa: PTH110 - Path's raises on a long title
        records = list(_read(title_or_path, settings))
    else:
        record = title_record(title_or_path)
        records = [record | {"keys": [*record["keys"], *kernel.keys_of_title(record["title"])]}]
    if not records:
        raise Refusal(f"{title_or_path}: expected one bug, but it has none")
    if any(_keys_of(record).isdisjoint(_keys_of(records[0])) for record in records):
        titles = list(dict.fromkeys(record["title"] for record in records))
        lines = [f"{title_or_path}: expected one bug, but it has several. Give one of the titles:"]
        raise Refusal("\n  ".join(lines + titles[:_TITLES_NAMED]))
    return BugSet(records)


def _looks_like_path(text: str) -> bool:
    """A mistyped path must not pass for a title that never shows, and so for a good commit."""
    return text.endswith(_RECORD_SUFFIXES) or ("/" in text and " " not in text)


def _keys_of(record: Record) -> set[str]:
    return {record["title"], *record.get("keys", ())}


def _read(path: str, settings: ParserArguments) -> Iterator[Record]:
    """The records in a list, or those of the crashes in a log, a folder or an archive."""

    def refuse(name: str, reason: str) -> None:
        raise Refusal(f"{name}: {reason}")

    for log in read_logs([path], refuse):
        head = next(log.chunks, b"")
        chunks = chain([head], log.chunks)
        if is_saved_json(head) or (log.name == path and not _KERNEL_TEXT.search(head)):
            yield from _parse_list(log.name, chunks)
        else:
            for crash in kernel.parse(chunks, **settings):
                yield {"title": crash.title, "keys": crash.keys, "panicked": crash.panicked}


def _parse_list(name: str, chunks: Iterable[bytes]) -> list[Record]:
    try:
        return read_records(chunks)
    except SavedError as error:
        raise Refusal(f"{name}: {error}") from error

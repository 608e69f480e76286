"""The bugs that `--known` and `--only` name."""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import chain

from oopswatch import kernel
from oopswatch.cli.logs.saved import MAX_SAVED_BYTES, SavedError, read_saved, titled
from oopswatch.cli.logs.tally import Tally
from oopswatch.cli.options import ParserArguments
from oopswatch.cli.terminal import Refusal
from oopswatch.logfiles import Log, Unread, read_logs
from oopswatch.runner.findings import Finding

_RECORD_SUFFIXES = (".json", ".jsonl", ".log", ".txt")
_TITLES_NAMED = 5
_KERNEL_TEXT = re.compile(rb'(?m)^[^#"\n]*?(?:\[ *\d+\.\d{6}\]|\+0x[0-9a-f]+/0x|Linux version \d)')
"""What a log has and a list of titles has not: a timestamp, a frame or a boot banner."""


def known_bugs(paths: Iterable[str], settings: ParserArguments) -> Tally:
    """The bugs that `--known` names. One that was resolved is left out: it should not return."""
    return _tally(each for path in paths for each in _read(path, settings, with_resolved=False))


def wanted_bug(title_or_path: str, settings: ParserArguments) -> Tally:
    """The one bug that `--only` names."""
    if not title_or_path.strip():
        raise Refusal("--only: expected a bug's title, or a file with its crash record")
    if title_or_path.lstrip().startswith("{"):
        bugs = _tally(_listed("--only", [os.fsencode(title_or_path)], with_resolved=True))
    elif os.path.exists(title_or_path) or _looks_like_path(title_or_path):  # noqa: PTH110 - Path's raises on a long title
        bugs = _tally(_read(title_or_path, settings, with_resolved=True))
    else:
        title = titled(title_or_path).crash.title
        bugs = _tally([titled(title_or_path, kernel.keys_of_title(title))])
    if not bugs.bugs:
        raise Refusal(f"{title_or_path}: expected one bug, but it has none")
    if len(bugs.bugs) > 1:
        heading = f"{title_or_path}: expected one bug, but it has several. Give one of the titles:"
        titles = list(dict.fromkeys(bug.title for bug in bugs))
        raise Refusal("\n  ".join([heading, *titles[:_TITLES_NAMED]]))
    return bugs


def _tally(findings: Iterable[Finding]) -> Tally:
    tally = Tally()
    for finding in findings:
        tally.add(finding)
    return tally


def _looks_like_path(text: str) -> bool:
    """A mistyped path must not pass for a title that never shows, and so for a good commit."""
    return text.endswith(_RECORD_SUFFIXES) or ("/" in text and " " not in text)


def _read(path: str, settings: ParserArguments, *, with_resolved: bool) -> Iterator[Finding]:
    """The bugs in a list, or the crashes in a log, a folder or an archive."""

    def refuse(unread: Unread) -> None:
        if not unread.is_skipped:
            raise Refusal(f"{unread.name}: {unread.reason}")

    for log in read_logs([path], refuse, with_records=True):
        start, is_log = _up_to_kernel_text(log) if log.name == path else ([], True)
        if is_log:
            yield from map(Finding, kernel.parse(chain(start, log.chunks), **settings))
        else:
            yield from _listed(path, chain(start, log.chunks), with_resolved=with_resolved)


def _up_to_kernel_text(log: Log) -> tuple[list[bytes], bool]:
    """A file's chunks up to a kernel's first line, and whether there is one anywhere in it."""
    chunks, size = [], 0
    for chunk in () if log.has_records else log.chunks:
        chunks.append(chunk)
        size += len(chunk)
        if _KERNEL_TEXT.search(chunk) or size > MAX_SAVED_BYTES:
            return chunks, True
    return chunks, False


def _listed(name: str, chunks: Iterable[bytes], *, with_resolved: bool) -> Iterator[Finding]:
    try:
        yield from read_saved(chunks, with_resolved=with_resolved)
    except SavedError as error:
        raise Refusal(f"{name}: {error}") from error

"""The daemon as a request sees it."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from aiohttp import web

from oopswatch.consoles.status import ConsoleStatus
from oopswatch.kernel import Crash
from oopswatch.operations import Operations
from oopswatch.operations.queries import Viewer
from oopswatch.runtime.clock import Clock
from oopswatch.store import Bug, Filter, Store, TriageResult
from oopswatch.upstream import Evidence, UpstreamReport, upstream_report
from oopswatch.web.inputs import ConsoleFilter, Input, Mute
from oopswatch.web.rendering import VISITOR


@dataclass(frozen=True, slots=True)
class Backend:
    """The parts of the daemon that the listener is given."""

    store: Store
    consoles: Callable[[], Sequence[ConsoleStatus]]
    problems: Callable[[], list[str]]
    clock: Clock
    tree: Path | None = None
    view_source: Viewer | None = None


BACKEND = web.AppKey("backend", Backend)


def operations(request: web.Request) -> Operations:
    """What the person behind a request may ask and decide."""
    backend = request.app[BACKEND]
    return Operations(
        backend.store, backend.clock, request[VISITOR].name, backend.consoles, backend.tree
    )


def filter_of(request: web.Request, query: ConsoleFilter) -> Filter:
    """A query as the operations take it."""
    return query.filter(request.app[BACKEND].clock.now())


async def bug_of(request: web.Request) -> Bug:
    """The bug in a request's address."""
    return await operations(request).bugs.get(request.match_info["id"])


async def crash_of(request: web.Request) -> tuple[Bug, Crash]:
    """The crash in a request's address, after its bug."""
    return await operations(request).bugs.crash(request.match_info["id"])


async def mail_about(request: web.Request, bug: Bug, crash: Crash) -> UpstreamReport:
    """The mail that reports a crash to the kernel's developers."""
    bugs = operations(request).bugs
    seen, evidence = await bugs.seen(bug), Evidence(fix=await bugs.likely_fix(crash))
    kernel_map = request.app[BACKEND].store.parser.settings.get("kernel_map")
    return await asyncio.to_thread(upstream_report, crash, seen, evidence, kernel_map=kernel_map)


async def decide(
    request: web.Request, name: str, ids: Sequence[str], arguments: Input
) -> tuple[TriageResult, str | None]:
    """Make the decision of this name. Returns what it did, and why that may not be as meant."""
    decisions = operations(request).decide
    result = await getattr(decisions, name)(ids, **arguments.model_dump(exclude={"bugs"}))
    labels = arguments.labels if isinstance(arguments, Mute) else {}
    return result, await decisions.unmatched_labels(labels)

"""The JSON API, which docs/api.md describes. A GET changes nothing."""

import asyncio
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from http import HTTPStatus
from operator import attrgetter
from sqlite3 import Connection
from typing import Any

from aiohttp import hdrs, web

from oopswatch.consoles import snapshot, tails
from oopswatch.consoles.status import STATES
from oopswatch.kernel import excerpt_of
from oopswatch.operations import export
from oopswatch.store import Bug, triage
from oopswatch.store.alerting import deliveries
from oopswatch.store.db.paging import Page, Window
from oopswatch.store.queries import breakdowns, reports, search, stats
from oopswatch.text import printable
from oopswatch.web import inputs
from oopswatch.web.backend import BACKEND, Decided
from oopswatch.web.decisions import DECISIONS
from oopswatch.web.errors import RequestError
from oopswatch.web.inputs import body_of, query_of
from oopswatch.web.uploads import UPLOADS

V1 = "/api/v1"

_FILE_NAME_CHARS = 80

routes = web.RouteTableDef()


@routes.get(V1 + "/bugs")
async def _bugs(request: web.Request) -> web.Response:
    backend, query = request.app[BACKEND], query_of(request, inputs.BugQuery)
    read, wanted = backend.store.read, query.filter(backend.clock.now())
    page, states = await read(
        search.find_and_count, wanted, query.only_state, query.sort, query.window
    )
    return _paged(await read(_as_records, page, wanted), states=states)


@routes.get(V1 + "/bugs.csv")
async def _bugs_csv(request: web.Request) -> web.StreamResponse:
    backend, query = request.app[BACKEND], query_of(request, inputs.BugQuery)
    wanted = query.filter(backend.clock.now())
    columns = export.BUG_COLUMNS + (search.WITHIN_FIELDS if wanted.selects_crashes else ())
    fetch = partial(_bug_records, query=query, wanted=wanted)
    return await _csv(request, "bugs", columns, fetch)


def _bug_records(
    db: Connection, window: Window, query: inputs.BugQuery, wanted: search.Filter
) -> Page[dict[str, Any]]:
    return _as_records(db, search.find(db, wanted, query.only_state, query.sort, window), wanted)


def _as_records(db: Connection, page: Page[Bug], wanted: search.Filter) -> Page[dict[str, Any]]:
    """A page of bugs, each with its counts within the filter if that selects crashes."""
    within = search.counts_within(db, [bug.id for bug in page.items], wanted)
    added = {bug_id: counts.to_dict() for bug_id, counts in within.items()}
    return Page([bug.to_dict() | added.get(bug.id, {}) for bug in page.items], page.next)


@routes.get(V1 + "/bugs/{id}")
async def _bug(request: web.Request) -> web.Response:
    backend = request.app[BACKEND]
    bug = await backend.bug(request.match_info["id"])
    return _json({"bug": bug, "crash": await backend.store.read(reports.latest, bug.id)})


@routes.get(V1 + "/bugs/{id}/activity")
async def _activity(request: web.Request) -> web.Response:
    backend = request.app[BACKEND]
    bug = await backend.bug(request.match_info["id"])
    return _json(await backend.store.read(breakdowns.activity, bug.id, backend.clock.now()))


@routes.get(V1 + "/bugs/{id}/history")
async def _history(request: web.Request) -> web.Response:
    backend = request.app[BACKEND]
    bug = await backend.bug(request.match_info["id"])
    return _json({"items": await backend.store.read(triage.history, bug.id)})


@routes.get(V1 + "/bugs/{id}/duplicates")
async def _duplicates(request: web.Request) -> web.Response:
    backend = request.app[BACKEND]
    bug = await backend.bug(request.match_info["id"])
    return _json({"items": await backend.store.read(search.likely_duplicates, bug.id)})


@routes.get(V1 + "/crashes")
@routes.get(V1 + "/bugs/{id}/crashes")
async def _crashes(request: web.Request) -> web.Response:
    query = query_of(request, inputs.CrashQuery)
    _, page = await request.app[BACKEND].find_crashes(request.match_info.get("id"), query)
    return _paged(page)


@routes.get(V1 + "/crashes.csv")
async def _crashes_csv(request: web.Request) -> web.StreamResponse:
    backend, query = request.app[BACKEND], query_of(request, inputs.CrashQuery)
    bug_id = (await backend.bug(query.bug)).id if query.bug else None
    wanted = query.filter(backend.clock.now())
    return await _csv(
        request,
        "crashes",
        breakdowns.Occurrence._fields,
        lambda db, window: breakdowns.crashes(db, bug_id, window, wanted),
    )


@routes.get(V1 + "/bugs/{id}/{list:consoles|kernels|tests|titles}")
async def _breakdown(request: web.Request) -> web.Response:
    backend, query = request.app[BACKEND], query_of(request, inputs.Paged)
    bug = await backend.bug(request.match_info["id"])
    fetch = breakdowns.LISTS[request.match_info["list"]]
    return _paged(await backend.store.read(fetch, bug.id, query.window))


@routes.post(V1 + f"/bugs/{{id}}/{{decision:{'|'.join(DECISIONS)}}}")
async def _decide(request: web.Request) -> web.Response:
    decision = await body_of(request, DECISIONS[request.match_info["decision"]])
    return _decided(await request.app[BACKEND].decide(decision, [request.match_info["id"]]))


@routes.post(V1 + "/changes/{id}/undo")
async def _undo(request: web.Request) -> web.Response:
    await body_of(request, inputs.Input)
    return _decided(Decided(await request.app[BACKEND].undo(request.match_info["id"])))


@routes.get(V1 + "/crashes/{id}")
async def _crash(request: web.Request) -> web.Response:
    backend = request.app[BACKEND]
    bug, crash = await backend.crash(request.match_info["id"])
    neighbours = await backend.store.read(breakdowns.neighbours, str(crash.id))
    return _json({"bug": bug, "crash": crash, **neighbours._asdict()})


@routes.get(V1 + "/crashes/{id}/excerpt")
async def _excerpt(request: web.Request) -> web.Response:
    _, crash = await request.app[BACKEND].crash(request.match_info["id"])
    return _json(reports.excerpt_record(crash))


@routes.get(V1 + "/crashes/{id}/report")
async def _report(request: web.Request) -> web.Response:
    _, crash = await request.app[BACKEND].crash(request.match_info["id"])
    return _text(crash.report, crash.title, ".txt")


@routes.get(V1 + "/crashes/{id}/raw")
async def _raw(request: web.Request) -> web.Response:
    _, crash = await request.app[BACKEND].crash(request.match_info["id"])
    return _text(excerpt_of(crash).text, crash.title, ".log")


@routes.get(V1 + "/crashes/{id}/upstream")
async def _upstream(request: web.Request) -> web.Response:
    backend, query = request.app[BACKEND], query_of(request, inputs.ReportQuery)
    bug, crash = await backend.crash(request.match_info["id"])
    report = await backend.upstream_report(bug, crash)
    if query.format == "markdown":
        return _text(report.markdown, crash.title, ".md")
    return _text(report.as_mail(), crash.title, ".eml")


@routes.post(V1 + "/import")
async def _import(request: web.Request) -> web.Response:
    summary, errors = await request.app[UPLOADS].import_logs(request)
    return _json(asdict(summary) | {"errors": errors})


@routes.get(V1 + "/stats")
async def _rates(request: web.Request) -> web.Response:
    backend, query = request.app[BACKEND], query_of(request, inputs.StatsQuery)
    rates = await backend.store.read(stats.rates, query.by, query.filter(backend.clock.now()))
    return _json({"items": rates})


@routes.get(V1 + "/stats/compare")
async def _compare(request: web.Request) -> web.Response:
    query = query_of(request, inputs.CompareQuery)
    return _json(await request.app[BACKEND].store.read(stats.compare, query.old, query.new))


@routes.get(V1 + "/stats/activity")
async def _all_activity(request: web.Request) -> web.Response:
    backend = request.app[BACKEND]
    return _json({"days": await backend.store.read(stats.activity, backend.clock.now())})


@routes.get(V1 + "/stats/suspects")
async def _suspects(request: web.Request) -> web.Response:
    query_of(request, inputs.Input)
    return _json({"items": await request.app[BACKEND].store.read(stats.suspect_machines)})


@routes.get(V1 + "/consoles")
async def _consoles(request: web.Request) -> web.Response:
    backend, query = request.app[BACKEND], query_of(request, inputs.ConsoleQuery)
    consoles = await backend.all_consoles(query)
    page, states = await backend.find_consoles(consoles, query, attrgetter("state"))
    items = [snapshot.as_json(console) for console in page.items]
    return _paged(Page(items, page.next), states=dict.fromkeys(STATES, 0) | states)


@routes.get(V1 + "/consoles/tail")
async def _tail(request: web.Request) -> web.Response:
    backend, query = request.app[BACKEND], query_of(request, inputs.TailQuery)
    console = await backend.console(query.console)
    lines = await backend.tail(console, query.lines)
    return _json({"console": snapshot.as_json(console), "lines": lines})


@routes.get(V1 + "/consoles/output")
async def _output(request: web.Request) -> web.StreamResponse:
    backend = request.app[BACKEND]
    console = await backend.console(query_of(request, inputs.ConsoleName).console)
    response = await _download(request, "text/plain", console.name, ".log")
    batches = tails.all_lines(backend.store.folder, console.source)
    texts = (_for_terminal("".join(f"{line}\n" for line in lines)) for lines in batches if lines)
    with suppress(ConnectionError):
        while text := await asyncio.to_thread(next, texts, ""):
            await response.write(text.encode())
    return response


@routes.get(V1 + "/deliveries")
async def _deliveries(request: web.Request) -> web.Response:
    backend, query = request.app[BACKEND], query_of(request, inputs.DeliveryQuery)
    states = await backend.store.read(deliveries.count_by_state)
    return _paged(await backend.find_deliveries(query), states=states)


@routes.post(V1 + "/deliveries/{id}/resend")
async def _resend(request: web.Request) -> web.Response:
    await body_of(request, inputs.Input)
    delivery, was_refused = await request.app[BACKEND].resend(request.match_info["id"])
    if not was_refused:
        message = f"Only a refused alert can be sent again, and this one is {delivery.state}."
        raise RequestError(HTTPStatus.CONFLICT, message)
    return _json(delivery)


@routes.post(V1 + "/deliveries/resend")
async def _resend_all(request: web.Request) -> web.Response:
    await body_of(request, inputs.Input)
    return _json({"resent": await request.app[BACKEND].resend_all()})


@routes.get(V1 + "/targets")
async def _targets(request: web.Request) -> web.Response:
    return _json({"items": await request.app[BACKEND].store.read(deliveries.targets)})


@routes.post(V1 + "/targets/{name}/retry")
async def _retry(request: web.Request) -> web.Response:
    await body_of(request, inputs.Input)
    return _json({"retried": await request.app[BACKEND].retry(request.match_info["name"])})


def _decided(decided: Decided) -> web.Response:
    """The first bug as it is now, if it still exists, with what was done under `change`."""
    outcome = decided.outcome
    change = {
        "id": outcome.action,
        "summary": outcome.summary,
        "warning": decided.warning,
        "undoable": outcome.undoable,
        "bugs": [bug.id for bug in outcome.bugs],
    }
    return _json({**(outcome.bugs[0].to_dict() if outcome.bugs else {}), "change": change})


def _paged(page: Page[Any], **more: object) -> web.Response:
    return _json({"items": page.items, "next": page.next, **more})


def _json(value: object) -> web.Response:
    return web.json_response(_plain(value))


def _plain(value: Any) -> Any:
    """A value with its records, at any depth, as objects. `json` would make lists of some."""
    if hasattr(value, "to_dict"):
        return value.to_dict()
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {name: _plain(each) for name, each in value.items()}
    return [_plain(each) for each in value] if isinstance(value, list | tuple) else value


async def _csv(
    request: web.Request,
    name: str,
    columns: Sequence[str],
    fetch: Callable[[Connection, Window], Page[Any]],
) -> web.StreamResponse:
    """A whole list, with one page of it in memory at a time."""
    read = request.app[BACKEND].store.read
    page = await read(fetch, Window(inputs.MAX_PAGE_ROWS))
    response = await _download(request, "text/csv", name, ".csv")
    lines = export.csv_lines(columns, _plain(page.items))
    with suppress(ConnectionError):
        await response.write("".join(lines).encode())
        while page.next:
            page = await read(fetch, Window(inputs.MAX_PAGE_ROWS, page.next))
            _heading, *rows = export.csv_lines(columns, _plain(page.items))
            await response.write("".join(rows).encode())
    return response


async def _download(
    request: web.Request, content_type: str, title: str, suffix: str
) -> web.StreamResponse:
    response = web.StreamResponse(headers=_file_headers(title, suffix))
    response.content_type, response.charset = content_type, "utf-8"
    await response.prepare(request)
    return response


def _text(text: str, title: str, suffix: str) -> web.Response:
    return web.Response(text=_for_terminal(text), headers=_file_headers(title, suffix))


def _for_terminal(text: str) -> str:
    """Console text that is safe to `cat`, which is what happens to a download next."""
    return printable(text.replace("\r\n", "\n"), keep="\t\n")


def _file_headers(title: str, suffix: str) -> dict[str, str]:
    stem = re.sub(r"[^A-Za-z0-9_]+", "-", title)[:_FILE_NAME_CHARS].strip("-") or "crash"
    return {hdrs.CONTENT_DISPOSITION: f'inline; filename="{stem}{suffix}"'}

"""The JSON API, which docs/api.md describes. A GET changes nothing."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from operator import attrgetter
from typing import Any

from aiohttp import hdrs, web
from msgspec import to_builtins

from oopswatch.consoles import snapshot, tails
from oopswatch.consoles.status import STATES
from oopswatch.kernel import excerpt_of
from oopswatch.store import Page, TriageResult, Window, breakdowns, paging, reports, search
from oopswatch.text import printable
from oopswatch.text.export import csv_text
from oopswatch.web import inputs
from oopswatch.web.backend import (
    BACKEND,
    bug_of,
    crash_of,
    decide,
    filter_of,
    mail_about,
    operations,
)
from oopswatch.web.inputs import DECISIONS, body_of, query_of
from oopswatch.web.uploads import UPLOADS

V1 = "/api/v1"

_FILE_NAME_CHARS = 80

routes = web.RouteTableDef()


@routes.get(V1 + "/bugs")
async def _bugs(request: web.Request) -> web.Response:
    query = query_of(request, inputs.BugQuery)
    wanted = filter_of(request, query)
    found = await operations(request).bugs.find(wanted, query.only_state, query.sort, query.window)
    return _paged(found.records(), states=found.states)


@routes.get(V1 + "/bugs.csv")
async def _bugs_csv(request: web.Request) -> web.StreamResponse:
    bugs, query = operations(request).bugs, query_of(request, inputs.BugQuery)
    wanted = filter_of(request, query)

    async def fetch(window: Window) -> Page[Any]:
        return (await bugs.find(wanted, query.only_state, query.sort, window)).records()

    return await _csv(request, "bugs", search.columns_for(wanted), fetch)


@routes.get(V1 + "/bugs/{id}")
async def _bug(request: web.Request) -> web.Response:
    match = await operations(request).bugs.look_up(request.match_info["id"])
    return _json({"bug": match.bug, "crash": match.crash and match.crash.to_dict()})


@routes.get(V1 + "/bugs/{id}/activity")
async def _activity(request: web.Request) -> web.Response:
    return _json(await operations(request).bugs.activity((await bug_of(request)).id))


@routes.get(V1 + "/bugs/{id}/{list:history|namesakes}")
async def _whole_list(request: web.Request) -> web.Response:
    ask = getattr(operations(request).bugs, request.match_info["list"])
    return _json({"items": await ask((await bug_of(request)).id)})


@routes.get(V1 + "/bugs/{id}/duplicates")
async def _duplicates(request: web.Request) -> web.Response:
    duplicates = await operations(request).bugs.duplicates((await bug_of(request)).id)
    return _json({"items": [each.to_dict() for each in duplicates]})


@routes.get(V1 + "/crashes")
@routes.get(V1 + "/crashes.csv")
@routes.get(V1 + "/bugs/{id}/crashes")
async def _crashes(request: web.Request) -> web.StreamResponse:
    bugs, query = operations(request).bugs, query_of(request, inputs.CrashQuery)
    bug_id = request.match_info.get("id", query.bug)
    bug_id = (await bugs.get(bug_id)).id if bug_id else None
    fetch = partial(bugs.crashes, bug_id, filter_of(request, query))
    if request.path.endswith(".csv"):
        return await _csv(request, "crashes", breakdowns.Occurrence.__struct_fields__, fetch)
    return _paged(await fetch(query.window))


@routes.get(V1 + f"/bugs/{{id}}/{{list:{'|'.join(breakdowns.BREAKDOWNS)}}}")
async def _breakdown(request: web.Request) -> web.Response:
    window, bug = query_of(request, inputs.Paged).window, await bug_of(request)
    name = request.match_info["list"]
    return _paged(await operations(request).bugs.breakdown(bug.id, name, window))


@routes.post(V1 + f"/bugs/{{id}}/{{decision:{'|'.join(DECISIONS)}}}")
async def _decide(request: web.Request) -> web.Response:
    name = request.match_info["decision"]
    body = await body_of(request, DECISIONS[name])
    return _decided(*await decide(request, name, [request.match_info["id"], *body.bugs], body))


@routes.post(V1 + "/changes/{id:[0-9]{1,18}}/undo")
async def _undo(request: web.Request) -> web.Response:
    await body_of(request, inputs.Input)
    return _decided(await operations(request).decide.undo(int(request.match_info["id"])))


@routes.get(V1 + "/crashes/{id}")
async def _crash(request: web.Request) -> web.Response:
    bug, crash = await crash_of(request)
    neighbours = await operations(request).bugs.neighbours(str(crash.id))
    return _json({"bug": bug, "crash": crash.to_dict(), **to_builtins(neighbours)})


@routes.get(V1 + "/crashes/{id}/excerpt")
async def _excerpt(request: web.Request) -> web.Response:
    _, crash = await crash_of(request)
    return _json(reports.excerpt_record(crash))


@routes.get(V1 + "/crashes/{id}/report")
async def _report(request: web.Request) -> web.Response:
    _, crash = await crash_of(request)
    return _text(crash.report, crash.title, ".txt")


@routes.get(V1 + "/crashes/{id}/raw")
async def _raw(request: web.Request) -> web.Response:
    _, crash = await crash_of(request)
    return _text(excerpt_of(crash).text, crash.title, ".log")


@routes.get(V1 + "/crashes/{id}/upstream")
async def _upstream(request: web.Request) -> web.Response:
    query = query_of(request, inputs.ReportQuery)
    bug, crash = await crash_of(request)
    report = await mail_about(request, bug, crash)
    if query.format == "markdown":
        return _text(report.markdown, crash.title, ".md")
    return _text(report.as_mail(), crash.title, ".eml")


@routes.post(V1 + "/import")
async def _import(request: web.Request) -> web.Response:
    summary, errors = await request.app[UPLOADS].import_logs(request)
    return _json(to_builtins(summary) | {"errors": errors})


@routes.get(V1 + "/stats")
async def _rates(request: web.Request) -> web.Response:
    stats, query = operations(request).stats, query_of(request, inputs.StatsQuery)
    return _json({"items": await stats.rates(query.by, filter_of(request, query))})


@routes.get(V1 + "/stats/compare")
async def _compare(request: web.Request) -> web.Response:
    query = query_of(request, inputs.CompareQuery)
    within = filter_of(request, query)
    return _json(await operations(request).stats.compare(query.old, query.new, within))


@routes.get(V1 + "/stats/activity")
async def _all_activity(request: web.Request) -> web.Response:
    return _json({"days": await operations(request).stats.activity()})


@routes.get(V1 + "/stats/suspects")
async def _suspects(request: web.Request) -> web.Response:
    query_of(request, inputs.Input)
    return _json({"items": await operations(request).stats.suspect_machines()})


@routes.get(V1 + "/consoles")
async def _consoles(request: web.Request) -> web.Response:
    query = query_of(request, inputs.ConsoleQuery)
    listed = await operations(request).consoles.listed(query.q, retired=query.retired)
    page, states = query.page_of(listed, attrgetter("state"))
    items = [snapshot.as_json(console) for console in page.items]
    return _paged(Page(items, page.next), states=dict.fromkeys(STATES, 0) | states)


@routes.get(V1 + "/consoles/tail")
async def _tail(request: web.Request) -> web.Response:
    query = query_of(request, inputs.TailQuery)
    console = await operations(request).consoles.get(query.console)
    lines = await operations(request).consoles.tail(console, query.lines)
    return _json({"console": snapshot.as_json(console), "lines": lines})


@routes.get(V1 + "/consoles/output")
async def _output(request: web.Request) -> web.StreamResponse:
    console = await operations(request).consoles.get(query_of(request, inputs.ConsoleName).console)
    response = await _download(request, "text/plain", console.name, ".log")
    batches = tails.all_lines(request.app[BACKEND].store.folder, console.source)
    texts = (_for_terminal("".join(f"{line}\n" for line in lines)) for lines in batches if lines)
    with suppress(ConnectionError):
        while text := await asyncio.to_thread(next, texts, ""):
            await response.write(text.encode())
    return response


@routes.get(V1 + "/deliveries")
async def _deliveries(request: web.Request) -> web.Response:
    deliveries, query = operations(request).deliveries, query_of(request, inputs.DeliveryQuery)
    page = await deliveries.find(query.state, query.window, **query.only)
    return _paged(page, states=await deliveries.count_by_state(**query.only))


@routes.post(V1 + "/deliveries/{id}/resend")
async def _resend(request: web.Request) -> web.Response:
    await body_of(request, inputs.Input)
    (delivery,) = await operations(request).deliveries.resend([request.match_info["id"]])
    return _json(delivery)


@routes.post(V1 + "/deliveries/resend")
async def _resend_all(request: web.Request) -> web.Response:
    body = await body_of(request, inputs.Resend)
    return _json({"resent": await operations(request).deliveries.resend_all(body.target)})


@routes.get(V1 + "/targets")
async def _targets(request: web.Request) -> web.Response:
    return _json({"items": await operations(request).deliveries.targets()})


@routes.post(V1 + "/targets/{name}/retry")
async def _retry(request: web.Request) -> web.Response:
    await body_of(request, inputs.Input)
    retried = await operations(request).deliveries.retry(request.match_info["name"])
    return _json({"retried": retried})


def _decided(result: TriageResult, warning: str | None = None) -> web.Response:
    """The first bug as it is now, if it still exists, with what was done under `change`."""
    change = {
        "id": result.action,
        "summary": result.summary,
        "warning": warning,
        "undoable": result.undoable,
        "bugs": [bug.id for bug in result.bugs],
    }
    return _json({**(to_builtins(result.bugs[0]) if result.bugs else {}), "change": change})


def _paged(page: Page[Any], **more: object) -> web.Response:
    return _json({"items": page.items, "next": page.next, **more})


def _json(value: object) -> web.Response:
    return web.json_response(to_builtins(value))


async def _csv(
    request: web.Request,
    name: str,
    columns: Sequence[str],
    fetch: Callable[[Window], Awaitable[Page[Any]]],
) -> web.StreamResponse:
    """A whole list, with one page of it in memory at a time."""
    following = paging.pages(fetch)
    first = await anext(following)  # An error can still be answered as one.
    response = await _download(request, "text/csv", name, ".csv")
    with suppress(ConnectionError):
        await response.write(csv_text(columns, first).encode())
        async for records in following:
            await response.write(csv_text(columns, records, heading=False).encode())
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

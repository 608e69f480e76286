"""The pages. What their forms do is in forms.py."""

from collections import Counter
from functools import partial
from operator import attrgetter
from typing import Any

from aiohttp import web

from oopswatch.consoles import tails
from oopswatch.consoles.status import CONDITIONS
from oopswatch.kernel import SEVERITIES, Crash
from oopswatch.store import InvalidChange, UnknownId, Window, breakdowns, stats
from oopswatch.web import inputs
from oopswatch.web.backend import BACKEND, bug_of, crash_of, filter_of, mail_about, operations
from oopswatch.web.inputs import query_of
from oopswatch.web.limits import MAX_UPLOAD_BYTES
from oopswatch.web.rendering import redirect, render

_PREVIEW_ROWS = 3
"""Of each of a bug's lists, on its own page: few enough to leave the crash on the screen."""

routes = web.RouteTableDef()


@routes.get("/")
@routes.get("/bugs")
async def _bugs(request: web.Request) -> web.Response:
    bugs, query = operations(request).bugs, query_of(request, inputs.BugPageQuery)
    found = await bugs.find(filter_of(request, query), query.only_state, query.sort, query.window)
    return await _page(
        request,
        "bugs.html",
        query=query,
        trends=await bugs.trends([bug.id for bug in found.page.items], query.trend),
        severities=SEVERITIES,
        csv_parameters=inputs.BugQuery.parameters(),
        **found._asdict(),
        **await bugs.choices(),
    )


@routes.get("/selection")
async def _selection(request: web.Request) -> web.Response:
    bugs, ids = operations(request).bugs, query_of(request, inputs.Selection).bug
    return await _page(request, "selection.html", ticked=[await bugs.get(each) for each in ids])


@routes.get("/bugs/{id}")
async def _bug(request: web.Request) -> web.Response:
    bugs, wanted = operations(request).bugs, filter_of(request, query_of(request, inputs.Scope))
    bug = await bug_of(request)
    if bug.id != request.match_info["id"]:  # The start of its id, or a merged bug's.
        return redirect(request, f"bugs/{bug.id}?{request.rel_url.raw_query_string}".rstrip("?"))
    details = await bugs.details(bug.id, _PREVIEW_ROWS, wanted)
    crashes = await bugs.crashes(bug.id, wanted, Window(_PREVIEW_ROWS))
    return await _page(
        request,
        "bug.html",
        bug=bug,
        activity=await bugs.activity(bug.id),
        has_console=await _has_console(request, details.crash),
        **details._replace(lists={"crashes": crashes} | details.lists)._asdict()
        | await _with_source(request, details.crash),
    )


@routes.get(f"/bugs/{{id}}/{{list:{'|'.join(breakdowns.BREAKDOWNS)}}}")
async def _breakdown(request: web.Request) -> web.Response:
    bug, name = await bug_of(request), request.match_info["list"]
    window = query_of(request, inputs.Paged).window
    page = await operations(request).bugs.breakdown(bug.id, name, window)
    return await _page(request, "breakdown.html", bug=bug, name=name, page=page)


@routes.get("/crashes")
@routes.get("/bugs/{id}/crashes")
async def _crashes(request: web.Request) -> web.Response:
    bugs, query = operations(request).bugs, query_of(request, inputs.CrashQuery)
    bug_id = request.match_info.get("id", query.bug)
    bug = await bugs.get(bug_id) if bug_id else None
    page = await bugs.crashes(bug.id if bug else None, filter_of(request, query), query.window)
    parameters = inputs.CrashQuery.parameters()
    return await _page(request, "crashes.html", bug=bug, page=page, csv_parameters=parameters)


@routes.get("/crashes/{id}")
async def _crash(request: web.Request) -> web.Response:
    wanted = filter_of(request, query_of(request, inputs.Scope))
    bug, crash = await crash_of(request)
    return await _page(
        request,
        "crash.html",
        bug=bug,
        neighbours=await operations(request).bugs.neighbours(str(crash.id), wanted),
        has_console=await _has_console(request, crash),
        **await _with_source(request, crash),
    )


@routes.get("/crashes/{id}/upstream")
async def _upstream(request: web.Request) -> web.Response:
    bug, crash = await crash_of(request)
    report = await mail_about(request, bug, crash)
    return await _page(request, "upstream.html", bug=bug, crash=crash, mail=report.as_mail())


@routes.get("/overview")
async def _overview(request: web.Request) -> web.Response:
    ask, query = operations(request).stats, query_of(request, inputs.StatsQuery)
    return await _page(
        request,
        "overview.html",
        query=query,
        label=None if query.by in stats.DIMENSIONS else query.by.removeprefix("label:"),
        stats_parameters=inputs.StatsQuery.parameters(),
        days=await ask.activity(),
        kernels=await ask.kernels(),
        rates=await ask.rates(query.by, filter_of(request, query)),
        suspects=await ask.suspect_machines(),
        dimensions=await ask.dimensions(),
    )


@routes.get("/compare")
async def _compare(request: web.Request) -> web.Response:
    ask, query = operations(request).stats, query_of(request, inputs.CompareQuery)
    shown = partial(_page, request, query=query, kernels=await ask.kernels())
    try:
        comparison = await ask.compare(query.old, query.new, filter_of(request, query))
        return await shown("compare.html", comparison=comparison)
    except (InvalidChange, UnknownId) as error:
        return await shown("incomparable.html", reason=str(error))


@routes.get("/import")
async def _import(request: web.Request) -> web.Response:
    return await _page(request, "import.html", max_bytes=MAX_UPLOAD_BYTES)


@routes.get("/consoles")
async def _consoles(request: web.Request) -> web.Response:
    query = query_of(request, inputs.ConsoleQuery)
    statuses = await operations(request).consoles.listed(query.q, retired=query.retired)
    # A glob or a listener is no console, but one that is down stands for those that it misses.
    finders = [each for each in statuses if each.finder and each.state != "down"]
    listed = [each for each in statuses if not each.finder or each.state == "down"]
    page, counts = query.page_of(listed, attrgetter("condition"))
    states = dict.fromkeys(CONDITIONS, 0) | counts
    return await _page(
        request, "consoles.html", query=query, page=page, states=states, finders=finders
    )


@routes.get("/consoles/tail")
async def _tail(request: web.Request) -> web.Response:
    query = query_of(request, inputs.TailQuery)
    console = await operations(request).consoles.get(query.console)
    return await _page(
        request,
        "tail.html",
        console=console,
        lines=await operations(request).consoles.tail(console, query.lines),
        is_elsewhere=tails.is_elsewhere(console.source),
    )


@routes.get("/deliveries")
async def _deliveries(request: web.Request) -> web.Response:
    deliveries, query = operations(request).deliveries, query_of(request, inputs.DeliveryQuery)
    return await _page(
        request,
        "deliveries.html",
        query=query,
        page=await deliveries.find(query.state, query.window, **query.only),
        digest=query.digest and await deliveries.get(query.digest),
        states=await deliveries.count_by_state(**query.only),
    )


async def _with_source(request: web.Request, crash: Crash | None) -> dict[str, Any]:
    """A crash with its lines, the source around its fault, and any package that it lacks."""
    if crash and (view := request.app[BACKEND].view_source):
        return (await operations(request).bugs.source(crash, view))._asdict()
    return {"crash": crash, "snippet": None, "missing_package": None}


async def _has_console(request: web.Request, crash: Crash | None) -> bool:
    """Whether a crash's console has a page. That of an imported log has none."""
    return bool(crash and crash.source and await operations(request).consoles.find(crash.source))


async def _page(request: web.Request, template: str, **values: Any) -> web.Response:
    """Render a page, with what every page shows of trouble with the store, consoles and alerts."""
    backend = request.app[BACKEND]
    targets = await operations(request).deliveries.targets()
    states = Counter(each.condition for each in backend.consoles())
    stuck = sum(each.pending for each in targets if each.problem or not each.kind)
    return await render(
        request,
        template,
        targets=targets,
        problems=backend.problems(),
        notices=backend.store.notices(),
        store_is_out=backend.store.is_out,
        consoles_up=states["up"] + states["silent"],
        console_trouble={"down": states["down"], "silent": states["silent"]},
        delivery_trouble={"refused": sum(each.refused for each in targets), "stuck": stuck},
        **values,
    )

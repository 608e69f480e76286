"""The pages. What their forms do is in forms.py."""

from collections import Counter
from operator import attrgetter
from sqlite3 import Connection
from typing import Any

from aiohttp import web

from oopswatch.consoles import tails
from oopswatch.consoles.status import CONDITIONS
from oopswatch.kernel import SEVERITIES
from oopswatch.store import Bug, triage
from oopswatch.store.alerting import deliveries
from oopswatch.store.db.paging import Window
from oopswatch.store.queries import breakdowns, bugs, search, stats
from oopswatch.web import inputs
from oopswatch.web.backend import BACKEND
from oopswatch.web.inputs import query_of
from oopswatch.web.limits import MAX_UPLOAD_BYTES
from oopswatch.web.rendering import redirect, render

_PREVIEW = Window(3)
"""Of each of a bug's lists, on its own page: few enough to leave the crash on the screen."""

_HISTORY_SHOWN = 50

routes = web.RouteTableDef()


@routes.get("/")
@routes.get("/bugs")
async def _bugs(request: web.Request) -> web.Response:
    backend, query = request.app[BACKEND], query_of(request, inputs.BugPageQuery)
    found = await backend.store.read(_bug_table, query, backend.clock.now())
    parameters = inputs.BugQuery.parameters()
    return await _page(request, "bugs.html", query=query, csv_parameters=parameters, **found)


def _bug_table(db: Connection, query: inputs.BugPageQuery, now: float) -> dict[str, Any]:
    wanted, span = query.filter(now), breakdowns.SPANS[query.trend]
    page, states = search.find_and_count(db, wanted, query.only_state, query.sort, query.window)
    return {
        "page": page,
        "within": search.counts_within(db, [bug.id for bug in page.items], wanted),
        "trends": {bug.id: breakdowns.counts(db, bug.id, span, now) for bug in page.items},
        "states": states,
        "kinds": search.kinds(db),
        "subsystems": search.subsystems(db),
        "severities": SEVERITIES,
    }


@routes.get("/bugs/{id}")
async def _bug(request: web.Request) -> web.Response:
    backend, scope = request.app[BACKEND], query_of(request, inputs.Scope)
    given_id = request.match_info["id"]
    matches = await backend.store.read(bugs.look_up, given_id, 2)
    bug = matches[0].bug if len(matches) == 1 else await backend.bug(given_id)
    if bug.id != given_id:  # The start of its id, or the id of a bug that was merged into it.
        return redirect(request, f"bugs/{bug.id}?{request.rel_url.raw_query_string}".rstrip("?"))
    found = await backend.store.read(_bug_details, bug, scope, backend.clock.now())
    has_console = await backend.has_console(found["crash"])
    return await _page(request, "bug.html", bug=bug, has_console=has_console, **found)


def _bug_details(db: Connection, bug: Bug, scope: inputs.Scope, now: float) -> dict[str, Any]:
    wanted, spans = scope.filter(now), breakdowns.SPANS.items()
    lists = {name: fetch(db, bug.id, _PREVIEW) for name, fetch in breakdowns.LISTS.items()}
    return {
        "crash": breakdowns.latest_report(db, bug.id, wanted),
        "within": search.counts_within(db, [bug.id], wanted).get(bug.id),
        "trends": {name: breakdowns.counts(db, bug.id, span, now) for name, span in spans},
        "lists": lists | {"crashes": breakdowns.crashes(db, bug.id, _PREVIEW, wanted)},
        "duplicates": search.likely_duplicates(db, bug.id),
        "history": triage.history(db, bug.id)[:_HISTORY_SHOWN],
    }


@routes.get("/bugs/{id}/{list:consoles|kernels|tests|titles}")
async def _breakdown(request: web.Request) -> web.Response:
    backend, query = request.app[BACKEND], query_of(request, inputs.Paged)
    bug, name = await backend.bug(request.match_info["id"]), request.match_info["list"]
    page = await backend.store.read(breakdowns.LISTS[name], bug.id, query.window)
    return await _page(request, "breakdown.html", bug=bug, name=name, page=page)


@routes.get("/crashes")
@routes.get("/bugs/{id}/crashes")
async def _crashes(request: web.Request) -> web.Response:
    query = query_of(request, inputs.CrashQuery)
    bug, page = await request.app[BACKEND].find_crashes(request.match_info.get("id"), query)
    parameters = inputs.CrashQuery.parameters()
    return await _page(request, "crashes.html", bug=bug, page=page, csv_parameters=parameters)


@routes.get("/crashes/{id}")
async def _crash(request: web.Request) -> web.Response:
    backend, scope = request.app[BACKEND], query_of(request, inputs.Scope)
    bug, crash = await backend.crash(request.match_info["id"])
    wanted = scope.filter(backend.clock.now())
    neighbours = await backend.store.read(breakdowns.neighbours, str(crash.id), wanted)
    return await _page(
        request,
        "crash.html",
        bug=bug,
        crash=crash,
        neighbours=neighbours,
        has_console=await backend.has_console(crash),
    )


@routes.get("/crashes/{id}/upstream")
async def _upstream(request: web.Request) -> web.Response:
    backend = request.app[BACKEND]
    bug, crash = await backend.crash(request.match_info["id"])
    report = await backend.upstream_report(bug, crash)
    return await _page(request, "upstream.html", bug=bug, crash=crash, mail=report.as_mail())


@routes.get("/overview")
async def _overview(request: web.Request) -> web.Response:
    backend, query = request.app[BACKEND], query_of(request, inputs.StatsQuery)
    found = await backend.store.read(_fleet_figures, query, backend.clock.now())
    return await _page(
        request,
        "overview.html",
        query=query,
        stats_parameters=inputs.StatsQuery.parameters(),
        **found,
    )


def _fleet_figures(db: Connection, query: inputs.StatsQuery, now: float) -> dict[str, Any]:
    return {
        "days": stats.activity(db, now),
        "kernels": stats.kernels(db),
        "rates": stats.rates(db, query.by, query.filter(now)),
        "suspects": stats.suspect_machines(db),
        "dimensions": stats.DIMENSIONS,
        "label_names": [name for name in stats.label_names(db) if name not in stats.DIMENSIONS],
    }


@routes.get("/compare")
async def _compare(request: web.Request) -> web.Response:
    read, query = request.app[BACKEND].store.read, query_of(request, inputs.CompareQuery)
    comparison = await read(stats.compare, query.old, query.new)
    kernels = await read(stats.kernels)
    return await _page(request, "compare.html", query=query, comparison=comparison, kernels=kernels)


@routes.get("/import")
async def _import(request: web.Request) -> web.Response:
    return await _page(request, "import.html", max_bytes=MAX_UPLOAD_BYTES)


@routes.get("/consoles")
async def _consoles(request: web.Request) -> web.Response:
    backend, query = request.app[BACKEND], query_of(request, inputs.ConsoleQuery)
    statuses = await backend.all_consoles(query)
    # A glob or a listener is no console, but one that is down stands for those that it misses.
    finders = [each for each in statuses if each.finder and each.state != "down"]
    consoles = [each for each in statuses if not each.finder or each.state == "down"]
    page, counts = await backend.find_consoles(consoles, query, attrgetter("condition"))
    states = dict.fromkeys(CONDITIONS, 0) | counts
    return await _page(
        request, "consoles.html", query=query, page=page, states=states, finders=finders
    )


@routes.get("/consoles/tail")
async def _tail(request: web.Request) -> web.Response:
    backend, query = request.app[BACKEND], query_of(request, inputs.TailQuery)
    console = await backend.console(query.console)
    return await _page(
        request,
        "tail.html",
        console=console,
        lines=await backend.tail(console, query.lines),
        is_elsewhere=tails.is_elsewhere(console.source),
    )


@routes.get("/deliveries")
async def _deliveries(request: web.Request) -> web.Response:
    backend, query = request.app[BACKEND], query_of(request, inputs.DeliveryQuery)
    read = backend.store.read
    return await _page(
        request,
        "deliveries.html",
        query=query,
        page=await backend.find_deliveries(query),
        digest=query.digest and await read(deliveries.by_id, query.digest),
        states=await read(deliveries.count_by_state),
    )


async def _page(request: web.Request, template: str, **values: Any) -> web.Response:
    """Render a page, with what every page shows of trouble with the store, consoles and alerts."""
    backend = request.app[BACKEND]
    targets = await backend.store.read(deliveries.targets)
    states = Counter(each.condition for each in backend.consoles())
    stuck = sum(each.pending for each in targets if each.problem or not each.kind)
    return await render(
        request,
        template,
        targets=targets,
        problems=backend.problems(),
        notices=backend.store.notices(),
        store_is_out=backend.store.is_out,
        console_trouble={"down": states["down"], "silent": states["silent"]},
        delivery_trouble={"refused": sum(each.refused for each in targets), "stuck": stuck},
        **values,
    )

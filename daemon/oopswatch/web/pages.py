"""The pages, and the forms on them."""

import asyncio
import time
from http import HTTPStatus
from sqlite3 import Connection
from typing import Any

from aiohttp import web

from oopswatch.kernel import SEVERITIES
from oopswatch.store import Bug
from oopswatch.store.alerting import deliveries, outbox
from oopswatch.store.consoles import tails
from oopswatch.store.db.paging import Window
from oopswatch.store.queries import breakdowns, reports, search
from oopswatch.web import inputs
from oopswatch.web.errors import RequestError
from oopswatch.web.inputs import checked, filled, form_of, query_of
from oopswatch.web.rendering import redirect, render
from oopswatch.web.triage import CHANGES, Change, Triage, muting

_PREVIEW = Window(4)
"""Of each of a bug's lists, on its own page: few enough to leave the crash on the screen."""


class Pages:
    """One handler for each route."""

    def __init__(self, triage: Triage) -> None:
        self._triage, self._store = triage, triage.store

    def routes(self) -> list[web.RouteDef]:
        """GET changes nothing."""
        return [
            web.get("/", self._bugs),
            web.get("/bugs", self._bugs),
            web.post("/bugs", self._change_bugs),
            web.get("/bugs/{id}", self._bug),
            web.get(f"/bugs/{{id}}/{{list:{'|'.join(breakdowns.LISTS)}}}", self._bug_list),
            web.get("/crashes/{id}", self._crash),
            web.get("/consoles", self._consoles),
            web.get("/consoles/tail", self._tail),
            web.get("/deliveries", self._deliveries),
            web.post("/deliveries", self._resend),
        ]

    async def _bugs(self, request: web.Request) -> web.Response:
        query = query_of(request, inputs.BugPageQuery)
        found = await self._store.read(_bug_table, query, time.time())
        given = filled(request.query)
        return await self._show(request, "bugs.html", query=query, given=given, **found)

    async def _bug(self, request: web.Request) -> web.Response:
        bug = await self._triage.bug(request.match_info["id"])
        found = await self._store.read(_bug_details, bug, time.time())
        return await self._show(request, "bug.html", bug=bug, **found)

    async def _bug_list(self, request: web.Request) -> web.Response:
        bug = await self._triage.bug(request.match_info["id"])
        name, query = request.match_info["list"], query_of(request, inputs.Paged)
        page = await self._store.read(breakdowns.LISTS[name], bug.id, query.window)
        return await self._show(request, "tally.html", bug=bug, name=name, page=page, query=query)

    async def _crash(self, request: web.Request) -> web.Response:
        bug, crash = await self._triage.crash(request.match_info["id"])
        return await self._show(request, "crash.html", bug=bug, crash=crash)

    async def _consoles(self, request: web.Request) -> web.Response:
        query = query_of(request, inputs.ConsoleQuery)
        page, states = await self._triage.consoles(query)
        return await self._show(request, "consoles.html", query=query, page=page, states=states)

    async def _tail(self, request: web.Request) -> web.Response:
        console, lines = await self._triage.tail(query_of(request, inputs.TailQuery))
        is_elsewhere = tails.is_elsewhere(console.source)
        return await self._show(
            request, "tail.html", console=console, lines=lines, is_elsewhere=is_elsewhere
        )

    async def _deliveries(self, request: web.Request) -> web.Response:
        query = query_of(request, inputs.DeliveryQuery)
        page = await self._store.read(deliveries.find, query.state, query.window)
        states = await self._store.read(deliveries.count_by_state)
        return await self._show(request, "deliveries.html", query=query, page=page, states=states)

    async def _change_bugs(self, request: web.Request) -> web.Response:
        fields = await form_of(request)
        form = dict(fields)
        change = _change_in(form)
        bug_ids = [value for name, value in fields if name == "bug"]
        if len(bug_ids) > inputs.MAX_PAGE_ROWS:
            raise RequestError(HTTPStatus.BAD_REQUEST, "That is more bugs than a page has.")
        await asyncio.gather(*(self._triage.change(bug_id, change) for bug_id in bug_ids))
        return redirect(request, form.get("back", ""))

    async def _resend(self, request: web.Request) -> web.Response:
        form = dict(await form_of(request))
        chosen = form.get("delivery", "")
        await (self._triage.resend_all() if chosen == "all" else self._triage.resend(chosen))
        return redirect(request, form.get("back", ""))

    async def _show(self, request: web.Request, template: str, **values: Any) -> web.Response:
        """Every page tells of the store's troubles, consoles that are down and refused alerts."""
        refused = await self._store.read(outbox.backlogs, "refused")
        return await render(
            request,
            template,
            notices=[*self._store.problems(), *self._store.notices()],
            consoles_down=sum(status.state == "down" for status in self._triage.statuses()),
            deliveries_refused=sum(backlog.alerts for backlog in refused.values()),
            **values,
        )


def _bug_table(db: Connection, query: inputs.BugPageQuery, now: float) -> dict[str, Any]:
    wanted, span = query.filter(), breakdowns.SPANS[query.trend]
    page = search.find(db, wanted, query.only_state, query.sort, query.window)
    return {
        "page": page,
        "trends": {bug.id: breakdowns.counts(db, bug.id, span, now) for bug in page.items},
        "states": search.count_by_state(db, wanted),
        "kinds": search.kinds(db),
        "severities": SEVERITIES,
    }


def _bug_details(db: Connection, bug: Bug, now: float) -> dict[str, Any]:
    spans = breakdowns.SPANS.items()
    return {
        "crash": reports.latest(db, bug.id),
        "trends": {name: breakdowns.counts(db, bug.id, span, now) for name, span in spans},
        "lists": {name: fetch(db, bug.id, _PREVIEW) for name, fetch in breakdowns.LISTS.items()},
    }


def _change_in(form: dict[str, str]) -> Change:
    action = form.get("action", "")
    if action == "mute":
        terms = {name: form[name] for name in ("for", "labels") if name in form}
        return muting(checked(inputs.MuteTerms, terms))
    if action not in CHANGES:
        raise RequestError(HTTPStatus.BAD_REQUEST, "There is no such action.")
    return CHANGES[action]

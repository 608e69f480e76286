"""The JSON API. docs/api.md describes each route."""

import re
import time
from collections.abc import Iterable
from typing import Any

from aiohttp import hdrs, web

from oopswatch.kernel import Crash, excerpt_of
from oopswatch.store.alerting import deliveries
from oopswatch.store.db.paging import Page
from oopswatch.store.queries import breakdowns, reports, search
from oopswatch.web import inputs
from oopswatch.web.display import printable
from oopswatch.web.inputs import body_of, query_of
from oopswatch.web.triage import CHANGES, Triage, muting

PREFIX = "/api/v1"

_FILE_NAME_CHARS = 80


class Api:
    """One handler for each route."""

    def __init__(self, triage: Triage) -> None:
        self._triage, self._store = triage, triage.store

    def routes(self) -> list[web.RouteDef]:
        """GET changes nothing."""
        return [
            web.get(PREFIX + "/bugs", self._bugs),
            web.get(PREFIX + "/bugs/{id}", self._bug),
            web.get(PREFIX + "/bugs/{id}/activity", self._activity),
            web.get(PREFIX + f"/bugs/{{id}}/{{list:{'|'.join(breakdowns.LISTS)}}}", self._bug_list),
            web.post(PREFIX + "/bugs/{id}/mute", self._mute),
            web.post(PREFIX + f"/bugs/{{id}}/{{change:{'|'.join(CHANGES)}}}", self._change),
            web.get(PREFIX + "/crashes/{id}", self._crash),
            web.get(PREFIX + "/crashes/{id}/excerpt", self._excerpt),
            web.get(PREFIX + "/crashes/{id}/{text:report|raw}", self._text),
            web.get(PREFIX + "/consoles", self._consoles),
            web.get(PREFIX + "/consoles/tail", self._tail),
            web.get(PREFIX + "/deliveries", self._deliveries),
            web.post(PREFIX + "/deliveries/resend", self._resend_all),
            web.post(PREFIX + "/deliveries/{id}/resend", self._resend),
        ]

    async def _bugs(self, request: web.Request) -> web.Response:
        query = query_of(request, inputs.BugQuery)
        wanted, state = query.filter(), query.only_state
        page = await self._store.read(search.find, wanted, state, query.sort, query.window)
        states = await self._store.read(search.count_by_state, wanted)
        items = [bug.to_dict() for bug in page.items]
        return web.json_response({"items": items, "next": page.next, "states": states})

    async def _bug(self, request: web.Request) -> web.Response:
        bug = await self._triage.bug(request.match_info["id"])
        crash = await self._store.read(reports.latest, bug.id)
        return web.json_response({"bug": bug.to_dict(), "crash": crash and crash.to_dict()})

    async def _activity(self, request: web.Request) -> web.Response:
        bug = await self._triage.bug(request.match_info["id"])
        spans = await self._store.read(breakdowns.activity, bug.id, time.time())
        return web.json_response({name: _objects(steps) for name, steps in spans.items()})

    async def _bug_list(self, request: web.Request) -> web.Response:
        bug = await self._triage.bug(request.match_info["id"])
        fetch, window = (
            breakdowns.LISTS[request.match_info["list"]],
            query_of(request, inputs.Paged).window,
        )
        return _paged(await self._store.read(fetch, bug.id, window))

    async def _mute(self, request: web.Request) -> web.Response:
        change = muting(await body_of(request, inputs.MuteTerms))
        bug = await self._triage.change(request.match_info["id"], change)
        return web.json_response(bug.to_dict())

    async def _change(self, request: web.Request) -> web.Response:
        await body_of(request, inputs.Nothing)
        change = CHANGES[request.match_info["change"]]
        bug = await self._triage.change(request.match_info["id"], change)
        return web.json_response(bug.to_dict())

    async def _crash(self, request: web.Request) -> web.Response:
        bug, crash = await self._triage.crash(request.match_info["id"])
        return web.json_response({"bug": bug.to_dict(), "crash": crash.to_dict()})

    async def _excerpt(self, request: web.Request) -> web.Response:
        _, crash = await self._triage.crash(request.match_info["id"])
        return web.json_response(reports.excerpt_record(crash))

    async def _text(self, request: web.Request) -> web.Response:
        _, crash = await self._triage.crash(request.match_info["id"])
        is_raw = request.match_info["text"] == "raw"
        text = excerpt_of(crash).text.replace("\r\n", "\n") if is_raw else crash.report
        name = _file_stem(crash) + (".log" if is_raw else ".txt")
        # The file is likely to be shown in a terminal next.
        return web.Response(
            text=printable(text), headers={hdrs.CONTENT_DISPOSITION: f'inline; filename="{name}"'}
        )

    async def _consoles(self, request: web.Request) -> web.Response:
        page, states = await self._triage.consoles(query_of(request, inputs.ConsoleQuery))
        return _paged(page, states=states)

    async def _tail(self, request: web.Request) -> web.Response:
        console, lines = await self._triage.tail(query_of(request, inputs.TailQuery))
        return web.json_response({"console": console._asdict(), "lines": lines})

    async def _deliveries(self, request: web.Request) -> web.Response:
        query = query_of(request, inputs.DeliveryQuery)
        page = await self._store.read(deliveries.find, query.state, query.window)
        return _paged(page, states=await self._store.read(deliveries.count_by_state))

    async def _resend(self, request: web.Request) -> web.Response:
        await body_of(request, inputs.Nothing)
        return web.json_response((await self._triage.resend(request.match_info["id"]))._asdict())

    async def _resend_all(self, request: web.Request) -> web.Response:
        await body_of(request, inputs.Nothing)
        return web.json_response({"resent": await self._triage.resend_all()})


def _paged(page: Page[Any], **more: object) -> web.Response:
    return web.json_response({"items": _objects(page.items), "next": page.next, **more})


def _objects(records: Iterable[Any]) -> list[dict[str, object]]:
    return [record._asdict() for record in records]


def _file_stem(crash: Crash) -> str:
    return re.sub(r"[^A-Za-z0-9_]+", "-", crash.title)[:_FILE_NAME_CHARS].strip("-") or "crash"

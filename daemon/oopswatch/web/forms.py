"""What the pages' forms do. Each leads back to its page, which then says what was done."""

from http import HTTPStatus

from aiohttp import web

from oopswatch.web.backend import BACKEND
from oopswatch.web.decisions import DECISIONS, Delete, Split
from oopswatch.web.display import counted
from oopswatch.web.errors import RequestError
from oopswatch.web.inputs import fields_of, form_of
from oopswatch.web.rendering import Message, redirect
from oopswatch.web.uploads import UPLOADS

routes = web.RouteTableDef()


@routes.post("/bugs")
async def _decide(request: web.Request) -> web.Response:
    form = await form_of(request)
    if form.get("action") not in DECISIONS:
        raise RequestError(HTTPStatus.BAD_REQUEST, "There is no such action.")
    decision, ids = fields_of(form, DECISIONS[form["action"]]), form.getall("bug", [])
    if not ids:
        raise RequestError(HTTPStatus.BAD_REQUEST, "Select a bug first.")
    if isinstance(decision, Split) and not (decision.titles or decision.crashes):
        raise RequestError(HTTPStatus.BAD_REQUEST, "Select the crashes to split off first.")
    outcome, warning = await request.app[BACKEND].decide(decision, ids)
    back = form.get("back", "")
    if isinstance(decision, Delete) and back.startswith("bugs/"):
        back = ""
    undo = outcome.action if outcome.undoable else None
    return redirect(request, back, Message(outcome.summary, undo, warning))


@routes.post("/undo")
async def _undo(request: web.Request) -> web.Response:
    form = await form_of(request)
    outcome = await request.app[BACKEND].undo(form.get("change", ""))
    return redirect(request, form.get("back", ""), Message(outcome.summary))


@routes.post("/import")
async def _import(request: web.Request) -> web.Response:
    summary, errors = await request.app[UPLOADS].import_logs(request)
    text = (
        f"Imported {counted(summary.new_crashes, 'crash', 'crashes')} from "
        f"{counted(summary.logs, 'log')}: {counted(summary.new_bugs, 'new bug')}."
    )
    if known := summary.crashes - summary.new_crashes:
        text += f" {counted(known, 'crash was', 'crashes were')} stored already."
    return redirect(request, "?state=all", Message(text, warning="; ".join(errors)))


@routes.post("/deliveries")
async def _send_again(request: web.Request) -> web.Response:
    backend, form = request.app[BACKEND], await form_of(request)
    if target := form.get("retry"):
        text = f"Trying {target} again now, with {counted(await backend.retry(target), 'alert')}."
    elif form.get("delivery") == "all":
        text = f"Queued {counted(await backend.resend_all(), 'refused alert')} again."
    else:
        delivery, was_refused = await backend.resend(form.get("delivery", ""))
        text = "Queued the alert again." if was_refused else f"It is already {delivery.state}."
    return redirect(request, form.get("back", ""), Message(text))

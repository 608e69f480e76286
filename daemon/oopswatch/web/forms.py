"""What the pages' forms do. Each leads back to its page, which then says what was done."""

from http import HTTPStatus
from sqlite3 import Connection

from aiohttp import web

from oopswatch.store import InvalidChange
from oopswatch.store.queries import search
from oopswatch.text import counted
from oopswatch.web.backend import BACKEND
from oopswatch.web.decisions import DECISIONS, Delete, Split
from oopswatch.web.errors import RequestError
from oopswatch.web.inputs import MAX_PAGE_ROWS, fields_of, form_of
from oopswatch.web.rendering import Flash, redirect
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
    if len(ids) > MAX_PAGE_ROWS:
        raise RequestError(HTTPStatus.BAD_REQUEST, "That is more bugs than a page has.")
    if isinstance(decision, Split) and not (decision.titles or decision.crashes):
        raise RequestError(HTTPStatus.BAD_REQUEST, "Select the crashes to split off first.")
    backend = request.app[BACKEND]
    await backend.store.read(_refuse_merged, ids)
    outcome, warning = await backend.decide(decision, ids)
    back = form.get("back", "")
    if isinstance(decision, Delete) and back.startswith("bugs/"):
        back = ""
    undo = outcome.action if outcome.undoable else None
    titles = [bug.title for bug in outcome.bugs]
    return redirect(request, back, Flash(outcome.summary, undo, warning, titles))


def _refuse_merged(db: Connection, ids: list[str]) -> None:
    """A merged bug's id leads to another bug, which is not the one that was on the screen."""
    for bug_id in ids:
        if (bug := search.by_id(db, bug_id)) and bug.id != bug_id:
            raise InvalidChange(f"Bug {bug_id} has been merged into {bug.id}, so nothing was done.")


@routes.post("/undo")
async def _undo(request: web.Request) -> web.Response:
    form = await form_of(request)
    outcome = await request.app[BACKEND].undo(form.get("change", ""))
    titles = [bug.title for bug in outcome.bugs]
    return redirect(request, form.get("back", ""), Flash(outcome.summary, titles=titles))


@routes.post("/import")
async def _import(request: web.Request) -> web.Response:
    summary, errors = await request.app[UPLOADS].import_logs(request)
    text = " ".join(summary.sentences())
    return redirect(request, "?state=all", Flash(text, warning="; ".join(errors)))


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
    return redirect(request, form.get("back", ""), Flash(text))

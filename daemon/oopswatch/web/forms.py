"""What the pages' forms do. Each leads back to its page, which then says what was done."""

from http import HTTPStatus

from aiohttp import web

from oopswatch.store import InvalidChange
from oopswatch.text import counted
from oopswatch.web.backend import decide, operations
from oopswatch.web.errors import RequestError
from oopswatch.web.inputs import DECISIONS, MAX_PAGE_ROWS, Split, Undo, fields_of, form_of
from oopswatch.web.rendering import Flash, redirect
from oopswatch.web.uploads import UPLOADS

routes = web.RouteTableDef()


@routes.post("/bugs")
async def _decide(request: web.Request) -> web.Response:
    form = await form_of(request)
    if (name := form.get("action", "")) not in DECISIONS:
        raise RequestError(HTTPStatus.BAD_REQUEST, "There is no such action.")
    arguments, ids = fields_of(form, DECISIONS[name]), form.getall("bug", [])
    if not ids:
        raise RequestError(HTTPStatus.BAD_REQUEST, "Select a bug first.")
    if arguments.bugs and name != "merge":
        raise RequestError(HTTPStatus.BAD_REQUEST, "Only a merge takes the id of another bug.")
    if len(ids) > MAX_PAGE_ROWS:
        raise RequestError(HTTPStatus.BAD_REQUEST, "That is more bugs than a page has.")
    if isinstance(arguments, Split) and not (arguments.titles or arguments.crashes):
        raise RequestError(HTTPStatus.BAD_REQUEST, "Select the crashes to split off first.")
    for bug_id in ids:
        # A merged bug's id leads to another bug, which is not the one that was on the screen.
        if (bug := await operations(request).bugs.get(bug_id)).id != bug_id:
            raise InvalidChange(f"Bug {bug_id} has been merged into {bug.id}, so nothing was done.")
    result, warning = await decide(request, name, [*ids, *arguments.bugs], arguments)
    back = form.get("back", "")
    if name == "delete" and back.startswith("bugs/"):
        back = ""
    undo = result.action if result.undoable else None
    return redirect(
        request, back, Flash(result.summary, undo, warning, result.bugs, name != "delete")
    )


@routes.post("/undo")
async def _undo(request: web.Request) -> web.Response:
    form = await form_of(request)
    result = await operations(request).decide.undo(fields_of(form, Undo).change)
    return redirect(request, form.get("back", ""), Flash(result.summary, bugs=result.bugs))


@routes.post("/import")
async def _import(request: web.Request) -> web.Response:
    summary, errors = await request.app[UPLOADS].import_logs(request)
    found = [await operations(request).bugs.get(each) for each in summary.bugs]
    message = Flash(" ".join(summary.sentences()), warning="; ".join(errors), bugs=found)
    return redirect(request, "?state=all", message)


@routes.post("/deliveries")
async def _send_again(request: web.Request) -> web.Response:
    deliveries, form = operations(request).deliveries, await form_of(request)
    if target := form.get("retry"):
        waiting = await deliveries.retry(target)
        text = f"Trying {target} again now, with {counted(waiting, 'alert')}."
    elif form.get("delivery") == "all":
        resent = await deliveries.resend_all(form.get("target") or None)
        text = f"Queued {counted(resent, 'refused alert')} again."
    else:
        await deliveries.resend([form.get("delivery", "")])
        text = "Queued the alert again."
    return redirect(request, form.get("back", ""), Flash(text))

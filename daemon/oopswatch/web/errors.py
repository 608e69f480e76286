"""Error responses: JSON for the API's clients, and a page for people."""

from http import HTTPStatus

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler

from oopswatch.operations.deliveries import NotResendable
from oopswatch.operations.queries import ReportPruned
from oopswatch.store import InvalidChange, StoreError, UnknownId, paging
from oopswatch.web.rendering import redirect, render

_STATUSES = {
    UnknownId: HTTPStatus.NOT_FOUND,
    ReportPruned: HTTPStatus.GONE,
    paging.CursorError: HTTPStatus.BAD_REQUEST,
    InvalidChange: HTTPStatus.BAD_REQUEST,
    NotResendable: HTTPStatus.CONFLICT,
    StoreError: HTTPStatus.SERVICE_UNAVAILABLE,
}


class RequestError(Exception):
    """A request that cannot be met. The message is for people."""

    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status


@web.middleware
async def explain(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Answer each expected failure with its status and one sentence."""
    try:
        return await handler(request)
    except RequestError as error:
        return await _error(request, error.status, str(error))
    except (StoreError, paging.CursorError) as error:
        status = next(_STATUSES[kind] for kind in type(error).__mro__ if kind in _STATUSES)
        return await _error(request, status, str(error))
    except web.HTTPNotFound:
        if request.method == hdrs.METH_GET and request.path.endswith("/"):
            return redirect(
                request, str(request.rel_url.with_path(request.path.rstrip("/"), keep_query=True))
            )
        return await _error(request, HTTPStatus.NOT_FOUND, "There is nothing at this address.")
    except web.HTTPClientError as error:
        status = HTTPStatus(error.status)
        response = await _error(request, status, f"{status.description}.")
        if allowed := error.headers.get(hdrs.ALLOW):
            response.headers[hdrs.ALLOW] = allowed
        return response


async def _error(request: web.Request, status: HTTPStatus, message: str) -> web.Response:
    needs_token = status == HTTPStatus.UNAUTHORIZED
    if request.path.startswith("/api/"):
        response = web.json_response({"error": message}, status=status)
    elif needs_token:
        back = request.raw_path.lstrip("/") if request.method == hdrs.METH_GET else ""
        response = await render(request, "login.html", status, back=back, wrong=False)
    else:
        response = await render(request, "error.html", status, heading=status.phrase, error=message)
    if needs_token:
        response.headers[hdrs.WWW_AUTHENTICATE] = "Bearer"
    return response

"""Refusals, told as JSON to the API's clients and as a page to people."""

from http import HTTPStatus

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler

from oopswatch.store import StoreError
from oopswatch.store.db.paging import CursorError
from oopswatch.web.rendering import render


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
        return await _refusal(request, error.status, str(error))
    except CursorError as error:
        return await _refusal(request, HTTPStatus.BAD_REQUEST, str(error))
    except StoreError as error:
        return await _refusal(request, HTTPStatus.SERVICE_UNAVAILABLE, str(error))
    except web.HTTPClientError as error:
        status = HTTPStatus(error.status)
        response = await _refusal(request, status, f"{status.description}.")
        if allowed := error.headers.get(hdrs.ALLOW):
            response.headers[hdrs.ALLOW] = allowed
        return response


async def _refusal(request: web.Request, status: HTTPStatus, message: str) -> web.Response:
    needs_token = status == HTTPStatus.UNAUTHORIZED
    if request.path.startswith("/api/"):
        response = web.json_response({"error": message})
    elif needs_token:
        back = request.raw_path.lstrip("/") if request.method == hdrs.METH_GET else ""
        response = await render(request, "login.html", back=back, refused=False)
    else:
        response = await render(request, "error.html", heading=status.phrase, message=message)
    response.set_status(status)
    if needs_token:
        response.headers[hdrs.WWW_AUTHENTICATE] = "Bearer"
    return response

"""Turning templates into responses."""

import asyncio
import time
from collections.abc import Callable
from functools import cache
from http import HTTPStatus
from typing import Any
from urllib.parse import quote, urlencode

from aiohttp import hdrs, web
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from oopswatch.web import display, session


async def render(request: web.Request, template: str, **values: Any) -> web.Response:
    """A page. It is put together in a thread, so that a long report holds up no console."""
    values |= {
        "root": _root(request),
        "here": request.raw_path.lstrip("/"),
        "amended": _amender(request),
        "signed_in": session.COOKIE in request.cookies,
        "now": time.time(),
    }
    text = await asyncio.to_thread(lambda: _environment().get_template(template).render(values))
    return web.Response(text=text, content_type="text/html")


def redirect(request: web.Request, page: str) -> web.Response:
    """Send the browser to one of our pages. Whatever `page` holds, it leads to no other site."""
    location = _root(request) + quote(page.lstrip("/"), safe="/?&=%+", errors="replace")
    return web.Response(status=HTTPStatus.SEE_OTHER, headers={hdrs.LOCATION: location})


def _root(request: web.Request) -> str:
    """The way back to the first page. Relative links work under any proxy's path."""
    return "../" * (request.rel_url.raw_path.count("/") - 1) or "./"


def _amender(request: web.Request) -> Callable[..., str]:
    kept = {name: value for name, value in request.query.items() if name != "cursor"}

    def amended(**changes: str | None) -> str:
        """A link to the start of this list, with some of its parameters changed."""
        query = {name: value for name, value in (kept | changes).items() if value}
        return f"?{urlencode(query, errors='replace')}"

    return amended


def _inert(value: object) -> object:
    is_text = isinstance(value, str) and not isinstance(value, Markup)
    return display.printable(str(value)) if is_text else value


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("oopswatch.web"),
        autoescape=True,
        finalize=_inert,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(display.FILTERS)
    return environment

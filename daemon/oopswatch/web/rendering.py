"""Turning templates into responses."""

import asyncio
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from http import HTTPStatus
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from aiohttp import hdrs, web
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from oopswatch.runtime.clock import Clock
from oopswatch.store import Bug
from oopswatch.text import printable
from oopswatch.web import display

MAX_MESSAGES = 100
"""Kept for browsers that are on their way from a form to the page that shows its message."""


class Flash(NamedTuple):
    """What a form did."""

    text: str
    undo: int | None = None
    """The change that an Undo button would take back."""
    warning: str | None = None
    bugs: Sequence[Bug] = ()
    """Those that it changed or found, which the message names."""
    still_exist: bool = True


class Visitor(NamedTuple):
    """Who is behind a request."""

    name: str | None = None
    may_change: bool = False


VISITOR = web.RequestKey("visitor", Visitor)
"""Set once a request has been let in."""

MISTAKES = web.RequestKey("mistakes", list[str])
"""What is wrong with a page's filters."""


@dataclass(frozen=True, slots=True)
class Site:
    """What every page needs, whichever handler renders it."""

    clock: Clock
    needs_token: bool
    messages: dict[str, Flash] = field(default_factory=dict)
    """By the key in a page's `done` parameter. The text itself there could be forged."""


SITE = web.AppKey("site", Site)


async def render(
    request: web.Request, template: str, status: HTTPStatus = HTTPStatus.OK, /, **values: Any
) -> web.Response:
    """A page. It is put together in a thread, so that a long report holds up no console."""
    site = request.app[SITE]
    values |= {
        "root": _root(request),
        "here": str(request.rel_url.without_query_params("done")).lstrip("/"),
        "given": request.query,
        "amended": partial(_amended, request),
        "message": site.messages.get(request.query.get("done", "")),
        "needs_token": site.needs_token,
        "visitor": request.get(VISITOR, Visitor()),
        "mistakes": request.get(MISTAKES, ()),
        "now": site.clock.now(),
    }
    text = await asyncio.to_thread(lambda: _environment().get_template(template).render(values))
    return web.Response(text=text, status=status, content_type="text/html")


def redirect(request: web.Request, page: str, message: Flash | None = None) -> web.Response:
    """Send the browser to one of our pages. Whatever `page` holds, it leads to no other site."""
    if message:
        messages, key = request.app[SITE].messages, secrets.token_hex(4)
        messages[key] = message
        if len(messages) > MAX_MESSAGES:
            del messages[next(iter(messages))]
        page += f"{'&' if '?' in page else '?'}done={key}"
    location = _root(request) + quote(page.lstrip("/"), safe="/?&=%+", errors="replace")
    return web.Response(status=HTTPStatus.SEE_OTHER, headers={hdrs.LOCATION: location})


def _root(request: web.Request) -> str:
    """The relative address of the first page. Relative links work under any proxy's path."""
    return "../" * (request.rel_url.raw_path.count("/") - 1) or "./"


def _amended(request: web.Request, only: Iterable[str] = (), /, **changes: str | None) -> str:
    """This page's query string without its cursor, or `only` some of it, with changes made."""
    names = set(only or request.query) - {"cursor", "done", *changes}
    kept = [(name, value) for name, value in request.query.items() if name in names]
    pairs = [(name, value) for name, value in (*kept, *changes.items()) if value]
    return f"?{urlencode(pairs, errors='replace')}"


def _printable(value: object) -> object:
    is_text = isinstance(value, str) and not isinstance(value, Markup)
    return printable(str(value), keep="\t\n") if is_text else value


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("oopswatch.web"),
        autoescape=True,
        finalize=_printable,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(display.FILTERS)
    return environment

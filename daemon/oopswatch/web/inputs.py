"""What a request may ask for. The pages and the API take the same parameters."""

import time
from collections.abc import Mapping
from http import HTTPStatus
from typing import Annotated, Literal, TypeVar
from urllib.parse import parse_qsl

from aiohttp import web
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from oopswatch.kernel import Severity
from oopswatch.store.alerting import outbox
from oopswatch.store.consoles import snapshot
from oopswatch.store.db.paging import Window
from oopswatch.store.queries import search
from oopswatch.store.records import BugState
from oopswatch.text import parse_duration, parse_labels
from oopswatch.web.errors import RequestError

PAGE_ROWS = 50
MAX_PAGE_ROWS = 500
"""Few enough that the largest page is still quick."""

MAX_SEARCH_CHARS = 300
"""A title can be pasted whole, and the words stay far fewer than SQLite's limits."""

MAX_TAIL_LINES = 1000
"""More than a tail's bytes hold."""

_REASONS = {"extra_forbidden": "no such parameter", "model_type": "expected a JSON object"}


Duration = Annotated[float, BeforeValidator(lambda value: parse_duration(str(value)))]


class _Input(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


Model = TypeVar("Model", bound=_Input)


class Paged(_Input):
    """A page of a list."""

    limit: int = Field(PAGE_ROWS, ge=1, le=MAX_PAGE_ROWS)
    cursor: str | None = None

    @property
    def window(self) -> Window:
        """The page, as the store takes it."""
        return Window(self.limit, self.cursor)


class BugQuery(Paged):
    """A search for bugs."""

    q: str = Field("", max_length=MAX_SEARCH_CHARS)
    state: Literal[BugState, "all"] = "all"
    severity: Severity | None = None
    kind: str | None = None
    panicked: bool | None = None
    within: Duration | None = None
    console: str | None = None
    kernel: str | None = None
    sort: search.Order = "last_seen"

    @property
    def only_state(self) -> BugState | None:
        """The state that the bugs must be in, if any."""
        return None if self.state == "all" else self.state

    def filter(self) -> search.Filter:
        """All but the state, as the store takes it."""
        return search.Filter(
            text=self.q,
            seen_since=None if self.within is None else time.time() - self.within,
            **self.model_dump(include={"severity", "kind", "panicked", "console", "kernel"}),
        )


class BugPageQuery(BugQuery):
    """The list of bugs as a page, which starts with those that need attention."""

    state: Literal[BugState, "all"] = "open"
    trend: Literal["hours", "days"] = "hours"


class ConsoleQuery(Paged):
    """A search for consoles."""

    q: str = Field("", max_length=MAX_SEARCH_CHARS)
    state: snapshot.State | None = None


class TailQuery(_Input):
    """The end of one console."""

    console: str
    lines: int = Field(500, ge=1, le=MAX_TAIL_LINES)


class DeliveryQuery(Paged):
    """A search for deliveries."""

    state: outbox.State | None = None


def _pairs(labels: object) -> object:
    return parse_labels(labels.replace(",", " ").split()) if isinstance(labels, str) else labels


class Nothing(_Input):
    """The body of a change that takes no parameters."""


class MuteTerms(_Input):
    """For how long and where to mute. With neither, it is for good and everywhere."""

    for_s: Duration | None = Field(None, alias="for")
    labels: Annotated[dict[str, str], BeforeValidator(_pairs)] = {}


def filled(fields: Mapping[str, str]) -> dict[str, str]:
    """The fields that have a value. A form sends the empty ones too."""
    return {name: value for name, value in fields.items() if value}


def query_of(request: web.Request, model: type[Model]) -> Model:
    """The parameters in a request's address."""
    return checked(model, filled(request.query))


def checked(model: type[Model], fields: object) -> Model:
    """The fields as a `model`, or a refusal that names the first one at fault."""
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "the body"
        reason = _REASONS.get(first["type"], first["msg"].removeprefix("Value error, "))
        raise RequestError(HTTPStatus.BAD_REQUEST, f"{place}: {reason}") from None


async def body_of(request: web.Request, model: type[Model]) -> Model:
    """The JSON object in a request. No body is an empty one."""
    if request.query:  # Ignoring `?for=1h` would mute for good.
        raise RequestError(HTTPStatus.BAD_REQUEST, "Send the parameters as a JSON body.")
    try:
        fields = await request.json() if await request.read() else {}
    except (ValueError, LookupError, RecursionError):
        raise RequestError(HTTPStatus.BAD_REQUEST, "The body is not JSON.") from None
    return checked(model, fields)


async def form_of(request: web.Request) -> list[tuple[str, str]]:
    """The names and values of a posted form's filled fields."""
    return parse_qsl((await request.read()).decode(errors="replace"))

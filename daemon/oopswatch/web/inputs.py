"""What a request may ask for, and reading it. The pages and the API take the same parameters."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Sequence
from http import HTTPStatus
from typing import Annotated, Literal, TypeVar, get_origin
from urllib.parse import parse_qsl

from aiohttp import web
from multidict import MultiDict, MultiMapping
from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
)
from pydantic.fields import FieldInfo

from oopswatch.consoles.status import Condition, ConsoleStatus
from oopswatch.kernel import Severity
from oopswatch.store import BugState, Filter, Page, Window, outbox, paging, search
from oopswatch.text import parse_duration, parse_labels
from oopswatch.web.errors import RequestError
from oopswatch.web.rendering import MISTAKES

PAGE_ROWS = 50
MAX_PAGE_ROWS = 500
"""Few enough that the largest page is still quick."""

MAX_SEARCH_CHARS = 300
"""A title can be pasted whole, and the words stay far fewer than SQLite's limits."""

MAX_LABELS = 20
"""In one filter, where each adds a condition to the query."""

MAX_TAIL_LINES = 1000
"""More than a tail's bytes hold."""

_REASONS = {
    "extra_forbidden": "no such parameter",
    "missing": "a value is needed",
    "model_type": "expected a JSON object",
}


class BadParameter(RequestError):
    """One parameter is unknown, missing or wrong."""

    def __init__(self, place: str, reason: str) -> None:
        super().__init__(HTTPStatus.BAD_REQUEST, f"{place}: {reason}")
        self.name = place.partition(".")[0]


def _typed_labels(labels: object) -> object:
    return parse_labels(labels.replace(",", " ").split()) if isinstance(labels, str) else labels


def _checked_labels(pairs: list[str]) -> list[str]:
    parse_labels(pairs)
    return pairs


Duration = Annotated[float, BeforeValidator(lambda value: parse_duration(str(value)))]
Labels = Annotated[dict[str, str], BeforeValidator(_typed_labels)]
"""An object, or text such as `pool=ci rack=a`."""
LabelPairs = Annotated[list[str], Field(max_length=MAX_LABELS), AfterValidator(_checked_labels)]


class Input(BaseModel):
    """The parameters of a request. This one has none."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    @classmethod
    def parameters(cls) -> dict[str, FieldInfo]:
        """The fields, by the names that a request gives them."""
        return {field.alias or name: field for name, field in cls.model_fields.items()}


Model = TypeVar("Model", bound=Input)


class Paged(Input):
    """A page of a list."""

    limit: int = Field(PAGE_ROWS, ge=1, le=MAX_PAGE_ROWS)
    cursor: str | None = None

    @property
    def window(self) -> Window:
        """The page, as the store takes it."""
        return Window(self.limit, self.cursor)


class ConsoleFilter(Input):
    """Which consoles count. A subclass's fields go into the filter by their names."""

    console: str | None = None
    label: LabelPairs = []

    def filter(self, now: float) -> Filter:
        """This query as the store takes it."""
        fields = self.model_dump(include={each.name for each in dataclasses.fields(Filter)})
        return Filter(labels=parse_labels(self.label), **fields)


class WhereQuery(ConsoleFilter):
    """Which consoles and kernels count, and for how long back."""

    machine: str | None = None
    source: str | None = None
    host: str | None = None
    kernel: str | None = None
    build: str | None = None
    within: Duration | None = None

    def filter(self, now: float) -> Filter:
        """This query as the store takes it."""
        since = None if self.within is None else now - self.within
        return dataclasses.replace(super().filter(now), seen_since=since)


class Scope(WhereQuery):
    """Which of a bug's crashes a page is about."""

    test: str | None = None


class SearchQuery(Scope, Paged):
    """The filters that bugs and crashes share."""

    text: str = Field("", alias="q", max_length=MAX_SEARCH_CHARS)
    severity: Severity | None = None
    kind: str | None = None
    panicked: bool | None = None
    file: str | None = None
    subsystem: str | None = None
    own_subsystem: str | None = None


class CrashQuery(SearchQuery):
    """A search for crashes."""

    bug: str | None = None
    title: str | None = None


class BugQuery(SearchQuery):
    """A search for bugs."""

    state: Literal[BugState, "all"] = "all"
    sort: search.Order = "last_seen"

    @property
    def only_state(self) -> BugState | None:
        """The state that the bugs must be in, if any."""
        return None if self.state == "all" else self.state


class BugPageQuery(BugQuery):
    """The list of bugs as a page, which starts with the open ones."""

    state: Literal[BugState, "all"] = "open"
    trend: Literal["hours", "days"] = "hours"


class Selection(Input):
    """The bugs that were ticked in a list."""

    bug: list[str] = Field([], max_length=MAX_PAGE_ROWS)


class StatsQuery(WhereQuery):
    """Crash rates, by `kernel`, `machine`, `subsystem` or the name of a label."""

    by: str = "kernel"


class CompareQuery(ConsoleFilter):
    """Two kernel releases."""

    old: str
    new: str


class ConsoleQuery(Paged):
    """A search for consoles."""

    q: str = Field("", max_length=MAX_SEARCH_CHARS)
    state: Condition | None = None
    retired: bool = False

    def page_of(
        self, consoles: Sequence[ConsoleStatus], state_of: Callable[[ConsoleStatus], str]
    ) -> tuple[Page[ConsoleStatus], Counter[str]]:
        """A page of the consoles in its state, and how many are in each state."""
        wanted = [each for each in consoles if self.state in (None, state_of(each), each.condition)]
        page = paging.cut(wanted, lambda console: console.rank, self.window)
        return page, Counter(map(state_of, consoles))


class ConsoleName(Input):
    """One console, by its source or its name."""

    console: str


class TailQuery(ConsoleName):
    """The end of one console."""

    lines: int = Field(500, ge=1, le=MAX_TAIL_LINES)


class DeliveryQuery(Paged):
    """A search for deliveries."""

    state: outbox.State | None = None
    target: str | None = None
    digest: str | None = None
    bug: str | None = None

    @property
    def only(self) -> dict[str, str | None]:
        """The conditions besides the state."""
        return self.model_dump(include={"target", "digest", "bug"})


class ReportQuery(Input):
    """The form of a report for upstream."""

    format: Literal["text", "markdown"] = "text"


class ImportQuery(Input):
    """What is known about uploaded logs."""

    name: str = Field("upload", max_length=MAX_SEARCH_CHARS)
    """Of a log that is sent as the body. It becomes the console of its crashes."""
    labels: Labels = {}
    time: list[AwareDatetime] = []
    """When each file was last written, which dates the crashes that their logs do not."""


class Decision(Input):
    """The arguments of one of `operations.Decisions`, besides its bugs. This one has none."""

    bugs: list[str] = Field([], max_length=MAX_PAGE_ROWS)
    """More bugs, after the one in the address."""


class Mute(Decision):
    for_s: Duration | None = Field(None, alias="for")
    labels: Labels = {}


class Resolve(Decision):
    fixed_in: str | None = None


class Note(Decision):
    text: str


class Link(Decision):
    url: str


class Retitle(Decision):
    title: str


class Split(Decision):
    titles: list[str] = []
    crashes: list[str] = []


DECISIONS: dict[str, type[Decision]] = {
    **dict.fromkeys(("unmute", "reopen", "merge", "delete"), Decision),
    **{kind.__name__.lower(): kind for kind in Decision.__subclasses__()},
}


class Undo(Input):
    """The number of a change."""

    change: int


class Resend(Input):
    """Whose refused alerts are sent again. By default, every target's."""

    target: str | None = None


def query_of(request: web.Request, model: type[Model]) -> Model:
    """The parameters in a request's address.

    The API refuses an unknown one. A page ignores it, as chat programs add their own to links.
    A page also leaves out a filter that is wrong, and says so: it may be only half typed.
    """
    if request.path.startswith("/api/"):
        return fields_of(request.query, model, strict=True)
    given = MultiDict(request.query)
    while True:
        try:
            return fields_of(given, model)
        except BadParameter as error:
            if given.popall(error.name, None) is None:
                raise
            request[MISTAKES] = [*request.get(MISTAKES, []), str(error)]


def fields_of(given: MultiMapping[str], model: type[Model], *, strict: bool = False) -> Model:
    """A query or form as a `model`. An empty field counts as absent, unless it is required."""
    known = model.parameters()
    fields: dict[str, object] = {}
    for name in given if strict else given.keys() & known.keys():
        field, values = known.get(name), [*filter(None, map(str.strip, given.getall(name)))]
        if field and get_origin(field.annotation) is list:
            fields[name] = values
        elif values or (field and field.is_required()):
            fields[name] = values[-1] if values else ""
    return _validated(model, fields)


async def body_of(request: web.Request, model: type[Model]) -> Model:
    """The JSON object in a request. No body is an empty one."""
    if request.query:  # Ignoring `?for=1h` would mute for good.
        raise RequestError(HTTPStatus.BAD_REQUEST, "Send the parameters as a JSON body.")
    try:
        fields = await request.json() if await request.read() else {}
    except (ValueError, LookupError, RecursionError):
        raise RequestError(HTTPStatus.BAD_REQUEST, "The body is not JSON.") from None
    return _validated(model, fields)


async def form_of(request: web.Request) -> MultiDict[str]:
    """The fields of a posted form."""
    text = (await request.read()).decode(errors="replace")
    return MultiDict(parse_qsl(text, keep_blank_values=True))


def _validated(model: type[Model], fields: object) -> Model:
    """The fields as a `model`, or an error that names the first one at fault."""
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "the body"
        reason = first["msg"].removeprefix("Value error, ").replace("Input should be", "expected")
        raise BadParameter(place, _REASONS.get(first["type"], reason)) from None

"""The settings of alerts, and of each webhook."""

import re
from collections import Counter
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    SecretStr,
    field_validator,
    model_validator,
)

from oopswatch.alerts.formats import Format, format_for
from oopswatch.alerts.formats.template import Template, TemplateError
from oopswatch.alerts.rules import OneOrMore, Patterns, Rules
from oopswatch.alerts.signing import signing_key
from oopswatch.store import RateLimit

MAX_NAME_CHARS = 64
"""A name is a metric label, and stands in every log line about the webhook."""

STORM_ALERTS = 10
"""About a screenful in a chat channel."""

MAX_STORM_WINDOW_S = 3_600
"""It is also how late an alert can be."""

Event = Literal[
    "bug.new",
    "bug.returned",
    "bug.escalated",
    "bug.spreading",
    "source.down",
    "bug.reminder",
    "machine.panicked",
    "crash",
]
DEFAULT_EVENTS: tuple[Event, ...] = (
    "bug.new",
    "bug.returned",
    "bug.escalated",
    "bug.spreading",
    "source.down",
)

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


class AlertSettings(BaseModel):
    """The [alerts] table: what holds for every webhook."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    ignore: Patterns = ()
    spreading_consoles: int = Field(default=10, ge=2)
    spreading_window_s: float = Field(default=3_600, gt=0)
    source_down_after_s: float = Field(default=300, ge=0)


class WebhookSettings(Rules):
    """One [[webhook]]."""

    name: str = "webhook"
    """Stands for the URL in the database, logs and metrics."""
    url: SecretStr
    secret: SecretStr | None = None
    headers: dict[str, SecretStr] = Field(default_factory=dict)
    timeout_s: float = Field(default=10, gt=0, le=300)
    format: Format | None = None
    template: Template | None = None
    routing_key: SecretStr | None = None
    events: Annotated[tuple[Event, ...], OneOrMore] = DEFAULT_EVENTS
    remind_every_s: float = Field(default=86_400, gt=0)
    storm_alerts: int | None = Field(default=None, ge=0, le=100_000)
    storm_window_s: float = Field(default=60, gt=0, le=MAX_STORM_WINDOW_S)

    @property
    def chosen_format(self) -> Format:
        """The format that is set, else the one that the other keys or the URL imply."""
        if self.format:
            return self.format
        if self.template:
            return "template"
        return "pagerduty" if self.routing_key else format_for(self.url.get_secret_value())

    @property
    def content_type(self) -> str:
        """What the body is declared to be, in lower case."""
        named = (value for name, value in self.headers.items() if name.lower() == "content-type")
        return next((value.get_secret_value().lower() for value in named), "application/json")

    @property
    def pace(self) -> RateLimit | None:
        """When a storm begins. Alertmanager groups alerts itself, and routes each by its labels."""
        usual = 0 if self.chosen_format == "alertmanager" else STORM_ALERTS
        alerts = usual if self.storm_alerts is None else self.storm_alerts
        return RateLimit(alerts, self.storm_window_s) if alerts else None

    @model_validator(mode="after")
    def _check_keys_agree(self) -> Self:
        if (self.chosen_format == "template") != bool(self.template):
            raise ValueError("expected a `template` with the format `template`, and with no other")
        if (self.chosen_format == "pagerduty") != bool(self.routing_key):
            raise ValueError("expected a `routing_key` for PagerDuty, and for no other format")
        if "remind_every_s" in self.model_fields_set and "bug.reminder" not in self.events:
            raise ValueError('expected "bug.reminder" among the `events`, for `remind_every_s`')
        has_user = "@" in urlsplit(self.url.get_secret_value()).netloc
        if has_user and "authorization" in map(str.lower, self.headers):
            raise ValueError("expected a user in the `url` or an Authorization header, not both")
        return self

    @field_validator("template", mode="before")
    @classmethod
    def _read_template(cls, path: object) -> Template:
        if not isinstance(path, str):
            raise ValueError("expected the path of a template file")
        try:
            return Template.read(Path(path))
        except TemplateError as error:
            raise ValueError(f"expected the path of a Jinja template, but {error}") from None

    @field_validator("headers")
    @classmethod
    def _check_headers(cls, headers: dict[str, SecretStr]) -> dict[str, SecretStr]:
        for name, value in headers.items():
            if not _HEADER_NAME.fullmatch(name) or not value.get_secret_value().isprintable():
                raise ValueError("expected HTTP header names, each with a value of one line")
        return headers

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str) -> str:
        if not 0 < len(name) <= MAX_NAME_CHARS or not name.isprintable() or "://" in name:
            raise ValueError(f"expected 1 to {MAX_NAME_CHARS} printable characters, and no URL")
        return name

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: SecretStr) -> SecretStr:
        text = url.get_secret_value().strip()
        if not _is_http_url(text):
            raise ValueError("expected an http:// or https:// URL")
        return SecretStr(text)

    @field_validator("secret")
    @classmethod
    def _check_secret(cls, secret: SecretStr | None) -> SecretStr | None:
        if secret is not None:
            signing_key(secret.get_secret_value())
        return secret


def _is_http_url(text: str) -> bool:
    try:
        parts = urlsplit(text)
        has_address = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return parts.scheme in ("http", "https") and has_address and len(text.split()) == 1


def _check_names_differ(webhooks: tuple[WebhookSettings, ...]) -> tuple[WebhookSettings, ...]:
    for name, uses in Counter(webhook.name for webhook in webhooks).items():
        if uses > 1:
            raise ValueError(f"expected a different `name` for each, but {uses} are named {name}")
    return webhooks


Webhooks = Annotated[tuple[WebhookSettings, ...], AfterValidator(_check_names_differ)]

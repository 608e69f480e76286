"""The [[webhook]] table."""

import base64
import re
from pathlib import Path
from typing import Annotated, Self
from urllib.parse import SplitResult, urlsplit

from pydantic import Field, SecretStr, field_validator, model_validator

from oopswatch.alerts.formats import FORMATS, Format, format_for
from oopswatch.alerts.settings.target import (
    SOURCE_EVENTS,
    STORM_ALERTS,
    DigestSettings,
    TargetName,
)
from oopswatch.alerts.template import Template, TemplateError
from oopswatch.runtime.settings import expect
from oopswatch.text.hosts import is_http_url
from oopswatch.text.placeholders import names_in

_NEVER_FIRST = {"bug.reminder", "machine.dead", "machine.recovered"}
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


class WebhookSettings(DigestSettings):
    """One [[webhook]]."""

    kind = "webhook"

    name: TargetName = "webhook"
    url: SecretStr
    secret: SecretStr | None = None
    headers: dict[str, SecretStr] = Field(default_factory=dict)
    timeout_s: float = Field(default=10, gt=0, le=300)
    format: Annotated[str | None, expect(f"one of {', '.join(FORMATS)}", FORMATS.get)] = None
    template: Template | None = None
    routing_key: SecretStr | None = None
    ticket_url: str | None = Field(default=None, min_length=1)
    """The field of the answer that has the ticket's URL, or a URL with `{field}` in it."""

    @property
    def chosen_format(self) -> Format:
        """The format that is set, else the one that the other keys or the URL imply."""
        implied = "template" if self.template else "pagerduty" if self.routing_key else None
        name = self.format or implied
        return FORMATS[name] if name else format_for(self.url.get_secret_value())

    @property
    def files_tickets(self) -> bool:
        """Whether the webhook gets one alert for each bug, and nothing else."""
        return self.ticket_url is not None

    @property
    def stop_wait_s(self) -> float:
        """A ticket's answer is waited for, since the request cannot be made again."""
        return self.timeout_s if self.files_tickets else 0

    @property
    def placeholder_names(self) -> set[str]:
        """The placeholders in the URL's path. Those in its query need no value."""
        return names_in(self._url_parts.path)

    @property
    def _default_storm_alerts(self) -> int:
        may_route_by_label = names_in(self._url_parts.query)
        return 0 if may_route_by_label or self.chosen_format.groups else STORM_ALERTS

    @property
    def content_type(self) -> str:
        """What the body is declared to be, in lower case."""
        named = (value for name, value in self.headers.items() if name.lower() == "content-type")
        return next((value.get_secret_value().lower() for value in named), "application/json")

    @property
    def _url_parts(self) -> SplitResult:
        return urlsplit(self.url.get_secret_value())

    @model_validator(mode="after")
    def _check_keys_agree(self) -> Self:
        if (self.chosen_format.name == "template") != bool(self.template):
            raise ValueError("expected a `template` with the format `template`, and with no other")
        if (self.chosen_format.name == "pagerduty") != bool(self.routing_key):
            raise ValueError("expected a `routing_key` for PagerDuty, and for no other format")
        has_user = "@" in self._url_parts.netloc
        if has_user and "authorization" in map(str.lower, self.headers):
            raise ValueError("expected a user in the `url` or an Authorization header, not both")
        asked = set(self.events if "events" in self.model_fields_set else ())
        if self.files_tickets and (useless := asked & {*SOURCE_EVENTS, *_NEVER_FIRST}):
            raise ValueError(f'expected no "{min(useless)}" with a `ticket_url`: it files none')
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

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: SecretStr) -> SecretStr:
        text = url.get_secret_value().strip()
        if not is_http_url(text):
            raise ValueError("expected an http:// or https:// URL")
        if names_in(urlsplit(text).hostname or ""):
            raise ValueError("expected a {label} only in the URL's path or query, not in its host")
        return SecretStr(text)

    @field_validator("ticket_url")
    @classmethod
    def _check_ticket_url(cls, text: str | None) -> str | None:
        if text and not (is_http_url(text) if "{" in text else re.fullmatch(r"[\w.@$-]+", text)):
            raise ValueError(
                'expected a field of the answer, such as "html_url", '
                'or a URL with one in it, such as "https://jira.example.org/browse/{key}"'
            )
        return text

    @field_validator("secret")
    @classmethod
    def _check_secret(cls, secret: SecretStr | None) -> SecretStr | None:
        if secret is not None:
            signing_key(secret.get_secret_value())
        return secret


def signing_key(secret: str) -> bytes:
    """The key in a secret: base64, with or without `whsec_` before it and padding after it."""
    encoded = secret.strip().removeprefix("whsec_").rstrip("=")
    try:
        key = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except ValueError:
        key = b""
    if not key:
        raise ValueError("expected whsec_ and a base64 key, as from `openssl rand -base64 32`")
    return key

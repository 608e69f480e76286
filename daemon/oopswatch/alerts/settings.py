"""The [alerts] table, and the settings of each kind of target."""

import base64
import re
from email.errors import HeaderParseError
from email.headerregistry import Address, HeaderRegistry
from pathlib import Path
from typing import Annotated, ClassVar, Literal, Self
from urllib.parse import SplitResult, urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    SecretStr,
    field_validator,
    model_validator,
)

from oopswatch.alerts.formats import FORMATS, Format, format_for
from oopswatch.alerts.rules import OneOrMore, Patterns, RoutingRules
from oopswatch.alerts.template import Template, TemplateError
from oopswatch.store.alerting.outbox import RateLimit
from oopswatch.store.alerting.targets import Kind
from oopswatch.text.placeholders import names_in

MAX_NAME_CHARS = 64
"""A name is a metric label, and stands in every log line about its target."""

STORM_ALERTS = 10
"""About a screenful in a chat channel."""

MAX_STORM_WINDOW_S = 3_600
"""The window is also how late an alert can be."""

LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")

Event = Literal[
    "bug.new",
    "bug.returned",
    "bug.escalated",
    "bug.spreading",
    "machine.fault",
    "machine.dead",
    "machine.recovered",
    "source.down",
    "source.up",
    "bug.reminder",
    "machine.panicked",
    "crash",
]
DEFAULT_EVENTS: tuple[Event, ...] = (
    "bug.new",
    "bug.returned",
    "bug.escalated",
    "bug.spreading",
    "machine.fault",
    "machine.dead",
    "source.down",
)
SOURCE_EVENTS = {"source.down", "source.up"}
_NEVER_FIRST = {"bug.reminder", "machine.dead", "machine.recovered"}

_SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


class AlertSettings(BaseModel):
    """The [alerts] table: what holds for every target."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    ignore: Patterns = ()
    spreading_consoles: int = Field(default=10, ge=2)
    spreading_window_s: float = Field(default=3_600, gt=0)
    fault_quiet_s: float = Field(default=3_600, gt=0)
    source_down_after_s: float = Field(default=300, ge=0)


class TargetSettings(RoutingRules):
    """The keys that every kind of target has."""

    kind: ClassVar[Kind]
    obeys_mutes: ClassVar[bool] = True
    """A mute stops people being told, and nothing that looks after a machine."""

    name: str
    """Stands for the target in the database, logs and metrics."""
    events: Annotated[tuple[Event, ...], OneOrMore] = DEFAULT_EVENTS
    remind_every_s: float = Field(default=86_400, gt=0)

    @property
    def rate_limit(self) -> RateLimit | None:
        """When a storm begins. With None, every alert is delivered by itself."""
        return None

    @property
    def chosen_format(self) -> Format:
        """What the target is sent."""
        return FORMATS["json"]

    @property
    def files_tickets(self) -> bool:
        """Whether the target gets one alert for each bug, and nothing else."""
        return False

    @property
    def stop_wait_s(self) -> float:
        """How long a stop waits for an attempt that is under way."""
        return 0

    @property
    def placeholder_names(self) -> set[str]:
        """The placeholders that each alert must fill."""
        return set()

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str) -> str:
        if not 0 < len(name) <= MAX_NAME_CHARS or not name.isprintable() or "://" in name:
            raise ValueError(f"expected 1 to {MAX_NAME_CHARS} printable characters, and no URL")
        return name

    @model_validator(mode="after")
    def _check_reminders(self) -> Self:
        if "remind_every_s" in self.model_fields_set and "bug.reminder" not in self.events:
            raise ValueError('expected "bug.reminder" among the `events`, for `remind_every_s`')
        return self


class _DigestSettings(TargetSettings):
    """A target whose storms are folded into digests."""

    storm_alerts: int | None = Field(default=None, ge=0, le=100_000)
    storm_window_s: float = Field(default=60, gt=0, le=MAX_STORM_WINDOW_S)

    @property
    def rate_limit(self) -> RateLimit | None:
        """When a storm begins. With None, every alert is delivered by itself."""
        # A digest is no ticket for any one bug, and has no labels to fill a URL with.
        if self.files_tickets or self.placeholder_names:
            return None
        alerts = self._default_storm_alerts if self.storm_alerts is None else self.storm_alerts
        return RateLimit(alerts, self.storm_window_s) if alerts else None

    @property
    def _default_storm_alerts(self) -> int:
        return STORM_ALERTS


class WebhookSettings(_DigestSettings):
    """One [[webhook]]."""

    kind = "webhook"

    name: str = "webhook"
    url: SecretStr
    secret: SecretStr | None = None
    headers: dict[str, SecretStr] = Field(default_factory=dict)
    timeout_s: float = Field(default=10, gt=0, le=300)
    format: str | None = None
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
        return names_in(urlsplit(self.url.get_secret_value()).path)

    @property
    def _default_storm_alerts(self) -> int:
        may_route_by_label = names_in(urlsplit(self.url.get_secret_value()).query)
        return 0 if may_route_by_label or self.chosen_format.groups else STORM_ALERTS

    @property
    def content_type(self) -> str:
        """What the body is declared to be, in lower case."""
        named = (value for name, value in self.headers.items() if name.lower() == "content-type")
        return next((value.get_secret_value().lower() for value in named), "application/json")

    @model_validator(mode="after")
    def _check_keys_agree(self) -> Self:
        if (self.chosen_format.name == "template") != bool(self.template):
            raise ValueError("expected a `template` with the format `template`, and with no other")
        if (self.chosen_format.name == "pagerduty") != bool(self.routing_key):
            raise ValueError("expected a `routing_key` for PagerDuty, and for no other format")
        has_user = "@" in urlsplit(self.url.get_secret_value()).netloc
        if has_user and "authorization" in map(str.lower, self.headers):
            raise ValueError("expected a user in the `url` or an Authorization header, not both")
        asked = set(self.events if "events" in self.model_fields_set else ())
        if self.files_tickets and (useless := asked & {*SOURCE_EVENTS, *_NEVER_FIRST}):
            raise ValueError(f'expected no "{min(useless)}" with a `ticket_url`: it files none')
        return self

    @field_validator("format")
    @classmethod
    def _check_format(cls, name: str | None) -> str | None:
        if name is not None and name not in FORMATS:
            raise ValueError(f"expected one of {', '.join(FORMATS)}")
        return name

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


class ActionSettings(TargetSettings):
    """One [[action]]."""

    kind = "action"
    obeys_mutes = False

    name: str = "action"
    events: Annotated[tuple[Event, ...], OneOrMore] = tuple(
        event for event in DEFAULT_EVENTS if event != "machine.dead"
    )
    command: tuple[str, ...]
    environment: dict[str, SecretStr] = Field(default_factory=dict)
    timeout_s: float = Field(default=60, gt=0, le=86_400)
    max_running: int = Field(default=4, ge=1, le=256)
    cooldown_s: float = Field(default=600, ge=0)
    expire_after_s: float = Field(default=300, gt=0)
    retry: bool = False

    @property
    def placeholder_names(self) -> set[str]:
        """The placeholders in the arguments."""
        return set().union(*map(names_in, self.command))

    @field_validator("command", mode="before")
    @classmethod
    def _check_is_list(cls, command: object) -> object:
        if not isinstance(command, list | tuple) or not command:
            raise ValueError(
                'expected a program and its arguments, such as ["virsh", "reset", "{vm}"]: '
                "no shell splits a string"
            )
        return command

    @field_validator("command")
    @classmethod
    def _check_command(cls, command: tuple[str, ...]) -> tuple[str, ...]:
        if not command[0] or names_in(command[0]):
            raise ValueError("expected a program first, with no {label} in its name")
        if "\0" in "".join(command):
            raise ValueError("expected no NUL character")
        return command

    @field_validator("environment")
    @classmethod
    def _check_environment(cls, variables: dict[str, SecretStr]) -> dict[str, SecretStr]:
        for name, value in variables.items():
            if not name.isidentifier() or "\0" in value.get_secret_value():
                raise ValueError("expected names of letters, digits and _, and values with no NUL")
        return variables


class KubernetesSettings(TargetSettings):
    """One [[kubernetes]]. By default it is the cluster that the daemon's pod runs in."""

    kind = "kubernetes"
    obeys_mutes = False

    name: str = "kubernetes"
    events: tuple[Event, ...] = ("machine.fault", "crash", "machine.recovered")
    server: str = "https://kubernetes.default.svc"
    token_file: Path = _SERVICE_ACCOUNT / "token"
    ca_file: Path = _SERVICE_ACCOUNT / "ca.crt"
    node: str | None = Field(default=None, min_length=1)
    """Its name, which may hold labels. Without it, a node is named as its machine is."""
    condition: str = Field(default="MachineFault", pattern=r"^[A-Z][A-Za-z0-9]{0,62}$")
    timeout_s: float = Field(default=10, gt=0, le=300)

    @property
    def placeholder_names(self) -> set[str]:
        """The placeholders in the node's name."""
        return names_in(self.node or "")

    @field_validator("events", mode="before")
    @classmethod
    def _refuse_events(cls, _: object) -> None:
        raise ValueError("expected no `events`: a cluster gets each crash that passes the rules")

    @field_validator("server")
    @classmethod
    def _check_server(cls, server: str) -> str:
        if not (is_http_url(server) and server.startswith("https://")) or "@" in server:
            raise ValueError("expected the https:// URL of the API server")
        return server

    @field_validator("condition")
    @classmethod
    def _check_condition(cls, name: str) -> str:
        if name in ("Ready", "NetworkUnavailable") or name.endswith("Pressure"):
            raise ValueError("expected a condition that is not one of the kubelet's own")
        return name


def mail_address(text: str) -> Address:
    """The one address in `a@example.org` or `Name <a@example.org>`. Raises ValueError."""
    try:
        header = HeaderRegistry()("to", text)
        (address,) = header.addresses  # type: ignore[attr-defined]
    except (HeaderParseError, ValueError, LookupError, AttributeError):
        address = None
    if (
        address is None
        or header.defects
        or not (text.isprintable() and address.addr_spec.isascii())
    ):
        raise ValueError('expected one address, such as "kernel@example.org"; list more in [ ]')
    return Address(address.display_name, address.username, address.domain)


def _check_address(text: str) -> str:
    mail_address(text)
    return text


_MailAddress = Annotated[str, AfterValidator(_check_address)]


class MailSettings(_DigestSettings):
    """One [[mail]]."""

    kind = "mail"

    name: str = "mail"
    server: str
    """HOST or HOST:PORT, with or without smtp:// or smtps:// before it."""
    sender: _MailAddress = Field(alias="from")
    to: Annotated[tuple[_MailAddress, ...], OneOrMore]
    tls: Literal["starttls", "implicit", "none"] | None = None
    user: str | None = None
    password: SecretStr | None = None
    timeout_s: float = Field(default=30, gt=0, le=300)

    @property
    def host(self) -> str:
        """The server's name or address."""
        return _smtp_url(self.server).hostname or ""

    @property
    def port(self) -> int:
        """The port that is given, else the usual one for TLS, for a login or for a relay."""
        usual = 465 if self.chosen_tls == "implicit" else 587 if self.user else 25
        return _smtp_url(self.server).port or usual

    @property
    def chosen_tls(self) -> str:
        """The `tls` that is set. By default only a relay on this machine goes without."""
        url = _smtp_url(self.server)
        if self.tls:
            return self.tls
        if url.scheme == "smtps" or url.port == 465:
            return "implicit"
        return "none" if self.host in LOOPBACK_HOSTS and not self.user else "starttls"

    @field_validator("server")
    @classmethod
    def _check_server(cls, server: str) -> str:
        url = _smtp_url(server.strip())
        is_bare = "@" not in url.netloc and url.path in ("", "/") and not url.query
        if url.scheme not in ("smtp", "smtps") or not (is_bare and _has_address(url)):
            raise ValueError('expected HOST or HOST:PORT, such as "smtp.example.org:587"')
        return server.strip()

    @field_validator("to")
    @classmethod
    def _check_to(cls, addresses: tuple[str, ...]) -> tuple[str, ...]:
        if not addresses:
            raise ValueError("expected at least one address")
        return addresses

    @model_validator(mode="after")
    def _check_keys_agree(self) -> Self:
        if bool(self.user) != bool(self.password):
            raise ValueError("expected `user` and `password` together")
        if self.user and self.chosen_tls == "none" and self.host not in LOOPBACK_HOSTS:
            raise ValueError("expected `tls` for a login, or the password would be sent in clear")
        if self.server.startswith("smtps:") and self.chosen_tls != "implicit":
            raise ValueError('expected tls = "implicit" with smtps://')
        return self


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


def is_http_url(text: str) -> bool:
    """Whether the text is one http:// or https:// URL with a host."""
    url = _split(text)
    return url.scheme in ("http", "https") and _has_address(url) and len(text.split()) == 1


def _smtp_url(server: str) -> SplitResult:
    return _split(server if "://" in server else f"smtp://{server}")


def _split(url: str) -> SplitResult:
    try:
        return urlsplit(url)
    except ValueError:  # Its message would quote the URL.
        return urlsplit("")


def _has_address(url: SplitResult) -> bool:
    try:
        return bool(url.hostname) and url.port != 0 and " " not in url.netloc
    except ValueError:
        return False

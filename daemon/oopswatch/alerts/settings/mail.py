"""The [[mail]] table."""

from email.errors import HeaderParseError
from email.headerregistry import Address, HeaderRegistry
from typing import Annotated, Literal, Self
from urllib.parse import SplitResult

from pydantic import Field, SecretStr, field_validator, model_validator

from oopswatch.alerts.settings.target import (
    DigestSettings,
    TargetName,
)
from oopswatch.runtime.settings import OneOrMore, expect
from oopswatch.text.hosts import LOOPBACK_HOSTS, server_url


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


_MailAddress = Annotated[str, expect("a mail address", mail_address)]


class MailSettings(DigestSettings):
    """One [[mail]]."""

    kind = "mail"

    name: TargetName = "mail"
    server: str
    """HOST or HOST:PORT, with or without smtp:// or smtps:// before it."""
    sender: _MailAddress = Field(alias="from")
    to: Annotated[tuple[_MailAddress, ...], OneOrMore, expect("at least one address", len)]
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
        _smtp_url(server.strip())
        return server.strip()

    @model_validator(mode="after")
    def _check_keys_agree(self) -> Self:
        if bool(self.user) != bool(self.password):
            raise ValueError("expected `user` and `password` together")
        if self.user and self.chosen_tls == "none" and self.host not in LOOPBACK_HOSTS:
            raise ValueError("expected `tls` for a login, or the password would be sent in clear")
        if self.server.startswith("smtps:") and self.chosen_tls != "implicit":
            raise ValueError('expected tls = "implicit" with smtps://')
        return self


def _smtp_url(server: str) -> SplitResult:
    url = server_url(server if "://" in server else f"smtp://{server}")
    is_bare = url and "@" not in url.netloc and url.path in ("", "/") and not url.query
    if not (url and is_bare and url.scheme in ("smtp", "smtps")):
        raise ValueError('expected HOST or HOST:PORT, such as "smtp.example.org:587"')
    return url

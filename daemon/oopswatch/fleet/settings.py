"""The [fleet] table, and the [[source]] that makes a daemon a hub."""

import re
import socket
import ssl
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, ClassVar, Self

from pydantic import (
    AfterValidator,
    Field,
    SecretStr,
    model_validator,
)

from oopswatch.fleet.address import ClusterAddress
from oopswatch.runtime.settings import Table, expect

TARGET = "nats"
"""The fleet's name as a target of the outbox."""

EDGE_NAME = r"[A-Za-z0-9_.-]{1,255}"
MAX_HEARTBEAT_S = 3_600

_STREAM = re.compile(r"[A-Za-z0-9_-]{1,32}")
_SEED = re.compile(r"\bSU[A-Z2-7]{56}\b")
_JWT = re.compile(r"\beyJ[\w-]+\.[\w-]+\.[\w-]+", re.ASCII)


def _check_url(url: SecretStr) -> SecretStr:
    ClusterAddress.parse(url.get_secret_value())
    if not all(map(find_spec, ("nats", "nkeys"))):
        raise ValueError("a fleet needs the `nats` extra: pip install '.[nats]' in a clone")
    return url


NatsUrl = Annotated[SecretStr, AfterValidator(_check_url)]
_EdgeName = Annotated[
    str, expect("up to 255 letters, digits, dots, - and _", re.compile(EDGE_NAME).fullmatch)
]
_StreamName = Annotated[str, expect("up to 32 letters, digits, - and _", _STREAM.fullmatch)]
_Credentials = Annotated[
    SecretStr | None,
    expect(
        'an NKey seed, or a .creds file given as { file = "PATH" }', lambda text: _find(_SEED, text)
    ),
]


class HubSource(Table):
    """A [[source]] that is a NATS URL. Its consoles are named and labelled by their edges."""

    source: NatsUrl
    name: str | None = Field(default=None, min_length=1)
    labels: dict[str, str] = Field(default_factory=dict)
    """Labels of the connection itself, by which a target can select its `source.down`."""
    vmlinux: str | None = Field(default=None, min_length=1)
    modules: tuple[str, ...] = ()
    is_local: ClassVar[bool] = False

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, table: dict[str, object]) -> dict[str, object]:
        if table.keys() - cls.model_fields.keys():
            raise ValueError(
                "expected only `name`, `labels`, `vmlinux` and `modules` with a NATS source; "
                "see [fleet]"
            )
        return table


def _host_name() -> str:
    return re.sub(r"[^A-Za-z0-9_.-]", "_", socket.gethostname()) or "edge"


class FleetSettings(Table):
    """How to reach the fleet's stream, and the limits to create it with."""

    forward: NatsUrl | None = None
    name: _EdgeName = Field(default_factory=_host_name)
    heartbeat_s: float = Field(default=15, ge=0.1, le=MAX_HEARTBEAT_S)

    stream: _StreamName = "oopswatch"
    replicas: int = Field(default=1, ge=1, le=5)
    max_age_days: float = Field(default=30, ge=0.01, le=36_500)
    max_bytes: int = Field(default=1 << 30, ge=1 << 20, le=1 << 60)

    user: str | None = None
    password: SecretStr | None = None
    token: SecretStr | None = None
    credentials: _Credentials = None
    """The text of a .creds file, or an NKey seed."""
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None

    @property
    def seed(self) -> str | None:
        """The private key in `credentials`."""
        return _find(_SEED, self.credentials)

    @property
    def jwt(self) -> str | None:
        """The user's claims in `credentials`."""
        return _find(_JWT, self.credentials)

    def tls_context(self) -> ssl.SSLContext | None:
        """The TLS context from the named files. If None, the URL and the server decide."""
        if not (self.ca_file or self.cert_file):
            return None
        files = "`ca_file`"
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
            if self.cert_file:
                files = "`cert_file` and `key_file`"
                # With no password given, OpenSSL would ask for one on the terminal.
                context.load_cert_chain(self.cert_file, self.key_file, password="")
        except ssl.SSLError:
            raise ValueError(f"expected PEM with no passphrase in {files}") from None
        except OSError as error:
            raise ValueError(f"cannot read {files}: {error.strerror}") from None
        return context

    @model_validator(mode="after")
    def _check_keys_agree(self) -> Self:
        if bool(self.user) != bool(self.password):
            raise ValueError("expected `user` and `password` together")
        if sum(map(bool, (self.user, self.token, self.credentials))) > 1:
            raise ValueError("expected only one of `user`, `token` and `credentials`")
        if self.key_file and not self.cert_file:
            raise ValueError("expected a `cert_file`, for `key_file`")
        self.tls_context()
        return self


def _find(pattern: re.Pattern[str], text: SecretStr | None) -> str | None:
    found = pattern.search(text.get_secret_value()) if text else None
    return found[0] if found else None

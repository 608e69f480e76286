"""The settings of the HTTP listener."""

import re
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import (
    IPvAnyNetwork,
    SecretStr,
    field_validator,
    model_validator,
)

from oopswatch.runtime.settings import Table, expect

MIN_TOKEN_CHARS = 16
"""Nothing limits guesses, so a token must be too long to guess."""

_ADDRESS = re.compile(r"(?:\[(?P<ipv6>[0-9A-Za-z:.%]+)\]|(?P<host>[\w.-]+)):(?P<port>[0-9]{1,5})")
_URL = re.compile(r"https?://(?:\[[0-9A-Fa-f:.]+\]|[\w.-]+)(?::[0-9]{1,5})?(?:/[\w.~/-]*)?", re.A)
_TOKEN = re.compile(rf"[!-~]{{{MIN_TOKEN_CHARS},}}")
_HEADER = re.compile(r"[A-Za-z0-9_-]+")
_LABEL = re.compile(r"(?!__)[A-Za-z_][A-Za-z0-9_]*")
_RESERVED_LABELS = ("kind", "severity")

_Header = Annotated[
    str | None, expect("the name of a header, such as X-Forwarded-User", _HEADER.fullmatch)
]
_Token = Annotated[
    SecretStr | None,
    expect(
        f"at least {MIN_TOKEN_CHARS} ASCII characters, and no spaces",
        lambda token: _TOKEN.fullmatch(token.get_secret_value()),
    ),
]


class WebSettings(Table):
    """Where to listen, who may ask, and what /metrics tells."""

    listen: str = "127.0.0.1:9797"
    url: str | None = None
    """Where people open the page, if not at `listen`. It has no slash at its end."""
    token: _Token = None
    read_token: _Token = None
    """Whoever has it may look, but not change anything."""
    proxies: tuple[IPvAnyNetwork, ...] = ()
    """The addresses of sign-in proxies."""
    user_header: _Header = None
    """Where those proxies, and nobody else, name the user."""
    metric_labels: tuple[str, ...] = ()
    """The console labels by which crashes are also counted."""

    @property
    def address(self) -> tuple[str, int]:
        """The host and port in `listen`."""
        return _split(self.listen)

    @property
    def public_host(self) -> str | None:
        """The host in `url`."""
        return urlsplit(self.url).hostname if self.url else None

    @field_validator("listen")
    @classmethod
    def _check_listen(cls, listen: str) -> str:
        _split(listen)
        return listen

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: str | None) -> str | None:
        if url is not None and not (_URL.fullmatch(url) and urlsplit(url).hostname):
            raise ValueError("expected the page's address, such as https://oops.example.org")
        return url and url.rstrip("/")

    @model_validator(mode="after")
    def _check_pairs(self) -> Self:
        if self.read_token and self.token in (None, self.read_token):
            raise ValueError("`read_token` needs a different `token` for those who may change bugs")
        if bool(self.proxies) != bool(self.user_header):
            raise ValueError("`proxies` and `user_header` go together: set both, or neither")
        return self

    @field_validator("metric_labels")
    @classmethod
    def _check_metric_labels(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        for name in names:
            if not _LABEL.fullmatch(name):
                raise ValueError(f"expected names of letters, digits and _, not {name!r}")
            if name in _RESERVED_LABELS:
                raise ValueError(f"expected console labels; crashes are always counted by {name}")
        return tuple(dict.fromkeys(names))


def _split(listen: str) -> tuple[str, int]:
    match = _ADDRESS.fullmatch(listen)
    if not match or int(match["port"]) > 65535:
        raise ValueError("expected HOST:PORT, such as 127.0.0.1:9797, 0.0.0.0:9797 or [::1]:9797")
    return match["ipv6"] or match["host"], int(match["port"])

"""NATS URLs, taken apart so that their credentials reach no log or page."""

from dataclasses import dataclass, field
from typing import Self
from urllib.parse import unquote, urlsplit

SCHEMES = ("nats", "tls")
DEFAULT_PORT = 4222

_EXPECTED = "expected nats://HOST:PORT or tls://HOST:PORT, or several with commas between them"


def is_nats_url(text: str) -> bool:
    """Whether `text` has a NATS scheme, be the rest well formed or not."""
    scheme, colon, _ = text.partition(":")
    return bool(colon) and scheme in SCHEMES


@dataclass(frozen=True, slots=True)
class ClusterAddress:
    """The servers of one cluster, and how a URL said to log in to them."""

    servers: tuple[str, ...]
    """URLs that are safe to show."""
    login: dict[str, str] = field(repr=False)
    """`user` and `password`, or `token`, or nothing."""

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse URLs joined by commas. A ValueError never quotes `text`: it may be secret."""
        servers, logins = zip(*(_split(url.strip()) for url in text.split(",")), strict=True)
        login: dict[str, str] = next(filter(None, logins), {})
        if any(other not in ({}, login) for other in logins):
            raise ValueError("expected the same credentials for every server")
        return cls(servers, login)

    def __str__(self) -> str:
        return ",".join(self.servers)


def _split(url: str) -> tuple[str, dict[str, str]]:
    try:
        parts = urlsplit(url)
        host, port = parts.hostname, DEFAULT_PORT if parts.port is None else parts.port
    except ValueError:
        raise ValueError(_EXPECTED) from None
    is_bare = parts.path in ("", "/") and not (parts.query or parts.fragment)
    is_one_word = url.isprintable() and " " not in url
    if not (parts.scheme in SCHEMES and host and port and is_bare and is_one_word):
        raise ValueError(_EXPECTED)
    server = f"{parts.scheme}://{f'[{host}]' if ':' in host else host}:{port}"
    user = unquote(parts.username or "")
    if parts.password is not None:
        return server, {"user": user, "password": unquote(parts.password)}
    return server, {"token": user} if user else {}

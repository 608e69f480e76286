"""Parses a `gce:` SOURCE string."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from oopswatch.sources.options import split_options, whole_number
from oopswatch.text.hosts import LOOPBACK_HOSTS

_PLACE = re.compile(
    r"(?P<project>[a-z0-9][a-z0-9.:-]*)(?:/(?P<zone>[a-z0-9-]+)(?:/(?P<instance>[a-z0-9-]+))?)?"
)
_LABEL = re.compile(r"[\w-]+(?:=[\w-]+)?")


def _labels(text: str) -> tuple[str, ...]:
    labels = tuple(sorted(text.split(",")))
    if not all(map(_LABEL.fullmatch, labels)):
        raise ValueError("expected KEY=VALUE or KEY, with commas between")
    return labels


def _endpoint(text: str) -> str:
    url = urlsplit(text)
    is_private = url.scheme == "https" or (url.scheme == "http" and url.hostname in LOOPBACK_HOSTS)
    if not (url.hostname and is_private):
        raise ValueError("expected an https:// URL")
    return text.rstrip("/")


def _key_file(text: str) -> Path:
    if not text or "\0" in text:
        raise ValueError("expected the path of a service account's key")
    return Path(text).absolute()


@dataclass(frozen=True, slots=True)
class GceSettings:
    """Which instances to read, and how."""

    project: str
    zone: str | None = None
    instance: str | None = None
    labels: tuple[str, ...] = ()
    port: int = 1
    poll_s: int = 2
    requests_per_minute: int = 600
    credentials: Path | None = None
    endpoint: str = "https://compute.googleapis.com"

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse PROJECT[/ZONE[/INSTANCE]] and options."""
        converters = {
            "labels": _labels,
            "port": whole_number(1, 4),
            "poll_s": whole_number(1, 3600),
            "requests_per_minute": whole_number(1, 60_000),
            "credentials": _key_file,
            "endpoint": _endpoint,
        }
        rest, options = split_options(text, converters)
        if not (place := _PLACE.fullmatch(rest)):
            raise ValueError("expected PROJECT/ZONE/INSTANCE, PROJECT/ZONE or PROJECT")
        if place["instance"] and "labels" in options:
            raise ValueError("expected either an instance or labels")
        return cls(place["project"], place["zone"], place["instance"], **options)

    @property
    def address(self) -> str:
        """The SOURCE string without the options that do not change what is read."""
        place = "/".join(filter(None, (self.project, self.zone, self.instance)))
        options = [f"labels={','.join(self.labels)}"] if self.labels else []
        options += [f"port={self.port}"] if self.port != 1 else []
        return f"gce:{place}?{'&'.join(options)}" if options else f"gce:{place}"

    @property
    def label_filter(self) -> str:
        """The labels in the API's language, where terms side by side must all hold."""
        pairs = (label.partition("=") for label in self.labels)
        return " ".join(
            f'(labels.{key} = "{value}")' if value else f"(labels.{key}:*)"
            for key, _, value in pairs
        )

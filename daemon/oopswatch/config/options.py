"""What the command line adds to the configuration file, or replaces in it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, TypeAdapter, ValidationError

from oopswatch.alerts.settings import WebhookSettings
from oopswatch.config.errors import ConfigError, explain
from oopswatch.config.file import AnySource, Config
from oopswatch.fleet.settings import FleetSettings, HubSource, NatsUrl
from oopswatch.sources.settings import SourceSettings


@dataclass(frozen=True, slots=True, kw_only=True)
class WatchOptions:
    """The options of `watch`. They are checked by the same rules as the file."""

    sources: Sequence[str] = ()
    webhook_urls: Sequence[str] = ()
    forward: str | None = None
    from_start: bool = False
    state: Path | None = None
    listen: str | None = None
    log_format: str | None = None

    def apply(self, config: Config) -> Config:
        """The configuration with these options in it."""
        changed = config.model_copy(
            update={
                "state": self.state or config.state,
                "all_sources": self._sources(config),
                "webhooks": self._webhooks(config),
                "fleet": self._fleet(config),
                "web": _replaced("--listen", config.web, "listen", self.listen),
                "log": _replaced("--log-format", config.log, "format", self.log_format),
            }
        )
        if conflict := changed.conflict():
            raise ConfigError(conflict)
        return changed

    def _sources(self, config: Config) -> tuple[SourceSettings | HubSource, ...]:
        added = (_checked(_quoted(text), AnySource, {"source": text}) for text in self.sources)
        update = {"from_start": True} if self.from_start else {}
        return tuple(
            source if isinstance(source, HubSource) else source.model_copy(update=update)
            for source in (*config.all_sources, *added)
        )

    def _fleet(self, config: Config) -> FleetSettings:
        if self.forward is None:
            return config.fleet
        url = _checked("--forward", NatsUrl, self.forward)
        return config.fleet.model_copy(update={"forward": url})

    def _webhooks(self, config: Config) -> tuple[WebhookSettings, ...]:
        added = (
            {"name": "cli" if number == 1 else f"cli-{number}", "url": url}
            for number, url in enumerate(dict.fromkeys(self.webhook_urls), 1)
        )
        return (*config.webhooks, *(_checked("--webhook", WebhookSettings, each) for each in added))


def _quoted(source: str) -> str:
    """A source in quotes, without the credentials that a URL may hold."""
    return repr(re.sub(r"(?s)^(\w+:/*+)(?<!^exec:).*@", r"\1***@", source))


def _replaced(option: str, settings: BaseModel, key: str, value: str | None) -> object:
    if value is None:
        return settings
    return _checked(option, type(settings), {**dict(settings), key: value})


def _checked(option: str, schema: Any, value: object) -> Any:
    try:
        return TypeAdapter(schema).validate_python(value)
    except ValidationError as error:
        raise ConfigError(f"{option}: {explain(error.errors()[0], schema)}") from None

"""What the command line adds to the configuration file, or replaces in it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, TypeAdapter, ValidationError

from oopswatch.alerts.settings import Webhooks
from oopswatch.config.errors import ConfigError, explain
from oopswatch.config.file import Config
from oopswatch.sources.settings import SourceSettings


@dataclass(frozen=True, slots=True, kw_only=True)
class Overrides:
    """The options of `watch`. They are checked by the same rules as the file."""

    sources: Sequence[str] = ()
    webhook_urls: Sequence[str] = ()
    from_start: bool = False
    state: Path | None = None
    listen: str | None = None
    log_format: str | None = None

    def apply(self, config: Config) -> Config:
        """The configuration with these options in it."""
        return config.model_copy(
            update={
                "state": self.state or config.state,
                "sources": self._sources(config),
                "webhooks": self._webhooks(config),
                "web": _replaced("--listen", config.web, "listen", self.listen),
                "log": _replaced("--log-format", config.log, "format", self.log_format),
            }
        )

    def _sources(self, config: Config) -> tuple[SourceSettings, ...]:
        added = (_checked(repr(text), SourceSettings, {"source": text}) for text in self.sources)
        update = {"from_start": True} if self.from_start else {}
        return tuple(source.model_copy(update=update) for source in (*config.sources, *added))

    def _webhooks(self, config: Config) -> object:
        added = (
            {"name": "cli" if number == 1 else f"cli-{number}", "url": url}
            for number, url in enumerate(dict.fromkeys(self.webhook_urls), 1)
        )
        return _checked("--webhook", Webhooks, (*config.webhooks, *added))


def _replaced(option: str, settings: BaseModel, key: str, value: str | None) -> object:
    if value is None:
        return settings
    return _checked(option, type(settings), {**dict(settings), key: value})


def _checked(option: str, schema: Any, value: object) -> Any:
    try:
        return TypeAdapter(schema).validate_python(value)
    except ValidationError as error:
        raise ConfigError(f"{option}: {explain(error.errors()[0], schema)}") from None

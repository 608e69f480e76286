"""The configuration file. Each table is the settings model of the part that it configures."""

import os
import tomllib
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, Field, ValidationError, field_validator

from oopswatch.alerts.settings import (
    ActionSettings,
    AlertSettings,
    KubernetesSettings,
    MailSettings,
    TargetSettings,
    WebhookSettings,
)
from oopswatch.config import references
from oopswatch.config.errors import (
    ConfigError,
    Location,
    explain,
    explain_syntax,
    key_of,
    keys_at,
    location_of,
)
from oopswatch.config.parser import ParserConfig, ParserSettings
from oopswatch.fleet.address import is_nats_url
from oopswatch.fleet.settings import TARGET, FleetSettings, HubSource
from oopswatch.intake.settings import SpoolSettings
from oopswatch.kernel import Override, Pattern
from oopswatch.retention.settings import RetentionSettings
from oopswatch.runtime.log import LogSettings
from oopswatch.runtime.settings import Table
from oopswatch.sources.settings import SourceSettings
from oopswatch.store import default_state_folder
from oopswatch.web.settings import WebSettings


def _either_source(table: object) -> SourceSettings | HubSource:
    if isinstance(table, SourceSettings | HubSource):
        return table
    text = table.get("source") if isinstance(table, dict) else None
    is_hub = isinstance(text, str) and is_nats_url(text)
    return (HubSource if is_hub else SourceSettings).model_validate(table)


AnySource = Annotated[SourceSettings | HubSource, BeforeValidator(_either_source)]


class Config(Table):
    """Everything that can be set. docs/configuration.md describes each key."""

    state: Path = Field(default_factory=default_state_folder)
    tree: Path | None = None
    all_sources: tuple[AnySource, ...] = Field(default=(), alias="source")
    webhooks: tuple[WebhookSettings, ...] = Field(default=(), alias="webhook")
    actions: tuple[ActionSettings, ...] = Field(default=(), alias="action")
    mails: tuple[MailSettings, ...] = Field(default=(), alias="mail")
    clusters: tuple[KubernetesSettings, ...] = Field(default=(), alias="kubernetes")
    alerts: AlertSettings = AlertSettings()
    parser: ParserSettings = ParserSettings()
    patterns: tuple[Pattern, ...] = Field(default=(), alias="pattern")
    overrides: tuple[Override, ...] = Field(default=(), alias="override")
    fleet: FleetSettings = FleetSettings()
    web: WebSettings = WebSettings()
    spool: SpoolSettings = SpoolSettings()
    retention: RetentionSettings = RetentionSettings()
    log: LogSettings = LogSettings()

    @property
    def sources(self) -> tuple[SourceSettings, ...]:
        """The sources that are consoles, which is all but a hub's."""
        return tuple(each for each in self.all_sources if isinstance(each, SourceSettings))

    @property
    def hub(self) -> HubSource | None:
        """The source that makes this daemon a fleet's hub."""
        return next((each for each in self.all_sources if isinstance(each, HubSource)), None)

    @property
    def targets(self) -> tuple[TargetSettings, ...]:
        """Everywhere that alerts go."""
        return (*self.webhooks, *self.actions, *self.mails, *self.clusters)

    def source_of(self, console: str | None) -> SourceSettings | HubSource | None:
        """The source that a stored crash's console came through, if that can be told."""
        found = [each for each in self.sources if each.has_console(console or "")]
        if len({(each.vmlinux, each.modules) for each in found}) > 1:
            return None  # Another build's lines could pass for the right ones.
        return found[0] if found else self.hub

    def parser_config(self) -> ParserConfig:
        """What [parser], [[pattern]] and [[override]] give the parser."""
        rules = replace(self.parser.build(), patterns=self.patterns, overrides=self.overrides)
        return ParserConfig(rules, tuple(map(Path, self.parser.maps)))

    def conflict(self) -> str | None:
        """What is wrong between settings that are each right alone, if anything is."""
        names = Counter(target.name for target in self.targets)
        for name, uses in names.items():
            if uses > 1:
                return (
                    "expected a different `name` for each webhook, action and mail, "
                    f"but {uses} are named {name}"
                )
        if len(self.all_sources) - len(self.sources) > 1:
            return "expected one NATS source; give a cluster's servers with commas between them"
        if self.fleet.forward and self.hub:
            return "a hub cannot also forward: give a NATS source or `forward`, not both"
        if self.fleet.forward and TARGET in names:
            return f"expected no target named {TARGET}: on an edge, that stands for the fleet"
        return None

    @field_validator("state", "tree", mode="before")
    @classmethod
    def _check_folder(cls, text: object) -> str:
        if not isinstance(text, str) or not text or "\0" in text:
            raise ValueError("expected the path of a folder")
        return os.path.expanduser(text)  # noqa: PTH111 - Path's raises for an unknown user


def load_config(file: Path | None, *only: str) -> Config:
    """The configuration in `file`, with its secrets fetched; with no file, the defaults.

    With `only`, it is of those keys alone, which needs no access to the secrets of the others.
    """
    if file is None:
        return Config()
    return _validated(
        file, {key: value for key, value in _read(file).items() if not only or key in only}
    )


def load_parser_config(file: Path) -> ParserConfig:
    """The parser's tables alone, which need no source and no access to the secrets.

    An unknown table is still a mistake: a misspelt [[pattern]] must not pass unnoticed.
    """
    others = keys_at((), Config).keys() - {"parser", "pattern", "override"}
    document = {key: value for key, value in _read(file).items() if key not in others}
    return _validated(file, document).parser_config()


def _read(file: Path) -> dict[str, object]:
    try:
        text = file.read_text(encoding="utf-8-sig")
        return tomllib.loads(text)
    except OSError as error:
        raise ConfigError(f"{file}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise ConfigError(f"{file}: expected UTF-8 text; save it in that encoding") from error
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{file}: not valid TOML: {explain_syntax(error, text)}") from error


def _validated(file: Path, document: dict[str, object]) -> Config:
    mistakes: dict[Location, str] = {}
    try:
        config = Config.model_validate(references.resolve(document, Config, mistakes))
    except ValidationError as error:
        # A reference that led nowhere fails here too, and has the better explanation already.
        for each in error.errors():
            mistakes.setdefault(location_of(each), explain(each, Config))
    else:
        if conflict := config.conflict():
            raise ConfigError(f"{file}: {conflict}")
        if not mistakes:
            return config
    raise ConfigError("\n".join(f"{file}: {key_of(at)}: {why}" for at, why in mistakes.items()))

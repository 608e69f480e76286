"""The configuration file. Each table is the settings model of the part that it configures."""

import os
import tomllib
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from oopswatch.alerts.settings import AlertSettings, Webhooks
from oopswatch.config import secrets
from oopswatch.config.errors import ConfigError, Location, explain, key_of
from oopswatch.intake.settings import SpoolSettings
from oopswatch.log import LogSettings
from oopswatch.retention.settings import RetentionSettings
from oopswatch.sources.settings import SourceSettings
from oopswatch.store import default_state_folder
from oopswatch.web.settings import WebSettings


class Config(BaseModel):
    """Everything that can be set. docs/configuration.md describes each key."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    state: Path = Field(default_factory=default_state_folder)
    sources: tuple[SourceSettings, ...] = Field(default=(), alias="source")
    webhooks: Webhooks = Field(default=(), alias="webhook")
    alerts: AlertSettings = AlertSettings()
    web: WebSettings = WebSettings()
    spool: SpoolSettings = SpoolSettings()
    retention: RetentionSettings = RetentionSettings()
    log: LogSettings = LogSettings()

    @field_validator("state", mode="before")
    @classmethod
    def _check_state(cls, text: object) -> str:
        if not isinstance(text, str) or not text or "\0" in text:
            raise ValueError("expected the path of a folder")
        return os.path.expanduser(text)  # noqa: PTH111 - Path's raises for an unknown user


def load_config(file: Path | None) -> Config:
    """The configuration in `file`, with its secrets fetched; with no file, the defaults."""
    return _validated(file, _read(file)) if file else Config()


def load_state_folder(file: Path) -> Path:
    """The `state` key alone, which takes no right to read the secrets."""
    document = {key: value for key, value in _read(file).items() if key == "state"}
    return _validated(file, document).state


def _read(file: Path) -> dict[str, object]:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ConfigError(f"{file}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise ConfigError(f"{file}: expected UTF-8 text; save it in that encoding") from error
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{file}: not valid TOML: {error}") from error


def _validated(file: Path, document: dict[str, object]) -> Config:
    mistakes: dict[Location, str] = {}
    try:
        return Config.model_validate(secrets.resolve(document, Config, mistakes))
    except ValidationError as error:
        # A secret that was not found fails here too, and has the better explanation already.
        for each in error.errors():
            mistakes.setdefault(each["loc"], explain(each, Config))
    raise ConfigError("\n".join(f"{file}: {key_of(at)}: {why}" for at, why in mistakes.items()))

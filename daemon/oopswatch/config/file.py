"""The configuration file. Each table is the settings model of the part that it configures."""

import os
import tomllib
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from oopswatch.alerts.settings import Webhooks
from oopswatch.config.errors import ConfigError, explain, key_of
from oopswatch.intake.settings import SpoolSettings
from oopswatch.log import LogSettings
from oopswatch.sources.settings import SourceSettings
from oopswatch.store import default_state_folder
from oopswatch.web.settings import WebSettings


class Config(BaseModel):
    """Everything that can be set. docs/configuration.md describes each key."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    state: Path = Field(default_factory=default_state_folder)
    sources: tuple[SourceSettings, ...] = Field(default=(), alias="source")
    webhooks: Webhooks = Field(default=(), alias="webhook")
    web: WebSettings = WebSettings()
    spool: SpoolSettings = SpoolSettings()
    log: LogSettings = LogSettings()

    @field_validator("state", mode="before")
    @classmethod
    def _check_state(cls, text: object) -> str:
        if not isinstance(text, str) or not text or "\0" in text:
            raise ValueError("expected the path of a folder")
        return os.path.expanduser(text)  # noqa: PTH111 - Path's raises for an unknown user


def load_config(file: Path | None) -> Config:
    """The configuration in `file`; with no file, the defaults."""
    if file is None:
        return Config()
    try:
        return Config.model_validate(tomllib.loads(file.read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise ConfigError(f"{file}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise ConfigError(f"{file}: expected UTF-8 text; save it in that encoding") from error
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{file}: not valid TOML: {error}") from error
    except ValidationError as error:
        lines = (f"{file}: {key_of(each)}: {explain(each, Config)}" for each in error.errors())
        raise ConfigError("\n".join(lines)) from None

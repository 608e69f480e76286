"""One `[[source]]` of the configuration."""

import re

from pydantic import BaseModel, ConfigDict, Field, field_validator

from oopswatch.sources.kinds import parse_source

_LABEL_NAME = re.compile(r"[a-zA-Z_][a-zA-Z0-9_]*")


class SourceSettings(BaseModel):
    """What to follow, and what to call it."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    source: str
    name: str | None = Field(default=None, min_length=1)
    labels: dict[str, str] = {}
    from_start: bool = False

    @field_validator("source")
    @classmethod
    def _check_source(cls, text: str) -> str:
        parse_source(text)
        return text

    @field_validator("labels")
    @classmethod
    def _check_labels(cls, labels: dict[str, str]) -> dict[str, str]:
        if not all(map(_LABEL_NAME.fullmatch, labels)):
            raise ValueError("expected label names of letters, digits and _, with no digit first")
        return labels

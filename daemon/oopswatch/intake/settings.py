"""The `[spool]` table of the configuration."""

from pydantic import BaseModel, ConfigDict, Field


class SpoolSettings(BaseModel):
    """How much to keep of consoles that cannot be read a second time."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    max_bytes_per_console: int = Field(default=8 * 1024 * 1024, ge=256 * 1024)
    """The default holds at least nine minutes of a saturated 115200 baud line."""

"""The `[retention]` table of the configuration."""

from pydantic import BaseModel, ConfigDict, Field


class RetentionSettings(BaseModel):
    """How much detail to keep. docs/storage.md says what is kept regardless."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)

    max_age_days: int = Field(default=30, ge=1, le=36_500)
    max_report_bytes: int = Field(default=256 << 20, ge=0)
    max_spool_bytes: int = Field(default=1 << 30, ge=0)
    max_crashes: int = Field(default=100_000, ge=1000, le=1_000_000_000)
    """Crashes kept without a report: they are listed, and a late copy of one is not counted."""

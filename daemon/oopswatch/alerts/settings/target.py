"""The [alerts] table, and the keys that several kinds of target share."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import (
    Field,
    model_validator,
)

from oopswatch.alerts.formats import FORMATS, Format
from oopswatch.alerts.rules import Patterns, RoutingRules
from oopswatch.runtime.settings import OneOrMore, Table, expect
from oopswatch.store import outbox, targets

MAX_NAME_CHARS = 64
"""A name is a metric label, and stands in every log line about its target."""

STORM_ALERTS = 10
"""About a screenful in a chat channel."""

MAX_STORM_WINDOW_S = 3_600
"""The window is also how late an alert can be."""

Event = Literal[
    "bug.new",
    "bug.returned",
    "bug.escalated",
    "bug.spreading",
    "machine.fault",
    "machine.dead",
    "machine.recovered",
    "source.down",
    "source.up",
    "bug.reminder",
    "machine.panicked",
    "crash",
]
DEFAULT_EVENTS: tuple[Event, ...] = (
    "bug.new",
    "bug.returned",
    "bug.escalated",
    "bug.spreading",
    "machine.fault",
    "machine.dead",
    "source.down",
)
SOURCE_EVENTS = {"source.down", "source.up"}

Events = Annotated[tuple[Event, ...], OneOrMore]
TargetName = Annotated[
    str,
    expect(
        f"1 to {MAX_NAME_CHARS} printable characters, and no URL",
        lambda name: 0 < len(name) <= MAX_NAME_CHARS and name.isprintable() and "://" not in name,
    ),
]


class AlertSettings(Table):
    """The [alerts] table: what holds for every target."""

    ignore: Patterns = ()
    spreading_consoles: int = Field(default=10, ge=2)
    spreading_window_s: float = Field(default=3_600, gt=0)
    fault_quiet_s: float = Field(default=3_600, gt=0)
    source_down_after_s: float = Field(default=300, ge=0)


class TargetSettings(RoutingRules):
    """The keys that every kind of target has."""

    kind: ClassVar[targets.Kind]
    obeys_mutes: ClassVar[bool] = True
    """A mute stops people being told, and nothing that looks after a machine."""

    name: TargetName
    """Stands for the target in the database, logs and metrics."""
    events: Events = DEFAULT_EVENTS
    remind_every_s: float = Field(default=86_400, gt=0)

    @property
    def rate_limit(self) -> outbox.RateLimit | None:
        """When a storm begins. With None, every alert is delivered by itself."""
        return None

    @property
    def chosen_format(self) -> Format:
        """What the target is sent."""
        return FORMATS["json"]

    @property
    def files_tickets(self) -> bool:
        """Whether the target gets one alert for each bug, and nothing else."""
        return False

    @property
    def stop_wait_s(self) -> float:
        """How long a stop waits for an attempt that is under way."""
        return 0

    @property
    def placeholder_names(self) -> set[str]:
        """The placeholders that each alert must fill."""
        return set()

    @model_validator(mode="after")
    def _check_reminders(self) -> Self:
        if "remind_every_s" in self.model_fields_set and "bug.reminder" not in self.events:
            raise ValueError('expected "bug.reminder" among the `events`, for `remind_every_s`')
        return self


class DigestSettings(TargetSettings):
    """A target whose storms are folded into digests."""

    storm_alerts: int | None = Field(default=None, ge=0, le=100_000)
    storm_window_s: float = Field(default=60, gt=0, le=MAX_STORM_WINDOW_S)

    @property
    def rate_limit(self) -> outbox.RateLimit | None:
        """When a storm begins. With None, every alert is delivered by itself."""
        # A digest is no ticket for any one bug, and has no labels to fill a URL with.
        if self.files_tickets or self.placeholder_names:
            return None
        alerts = self._default_storm_alerts if self.storm_alerts is None else self.storm_alerts
        return outbox.RateLimit(alerts, self.storm_window_s) if alerts else None

    @property
    def _default_storm_alerts(self) -> int:
        return STORM_ALERTS

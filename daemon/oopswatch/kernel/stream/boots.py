"""Which boot a console is showing, as it shows new ones and shows old ones again."""

from typing import NamedTuple, Self
from zlib import crc32

from oopswatch.kernel.events.boot import Ending
from oopswatch.kernel.limits import MAX_KNOWN_BOOTS


class KnownBoot(NamedTuple):
    """Enough of a boot to know it again."""

    start: int
    fingerprint: int
    shown_at: int
    """Where its start was last shown."""
    forgotten_to_s: float = 0.0
    """Its reports up to this uptime were seen, and are too old to be remembered one by one."""


class BootState(NamedTuple):
    """One host's boots. Each is named by the offset at which it was first shown to start."""

    start: int = 0
    """Of the boot that is being shown."""
    latest: int = 0
    noted_to: int = -1
    """The lines up to here have had their effect. A look-back may show them again."""
    has_start: bool = False
    has_banner: bool = False
    is_young: bool = False
    """True from its start until it has a fingerprint."""
    fingerprint: int = 0
    boot_id: str | None = None
    time: str | None = None
    ended: Ending | None = None
    ended_s: float = 0.0
    """The uptime at which it ended. A line from before that is of the next boot."""
    known: tuple[KnownBoot, ...] = ()
    rewound_at: int = -1
    """Where the console last said that history may follow."""

    @property
    def key(self) -> str:
        """The boot's name in events."""
        return self.boot_id or str(self.start)

    @property
    def is_latest(self) -> bool:
        """Whether the boot is known to be the host's last one."""
        return self.start == self.latest

    @property
    def may_be_replay(self) -> bool:
        """Whether a report here may have been shown before the rewind."""
        return self.rewound_at >= 0 and not (self.has_banner and self.latest > self.rewound_at)

    @property
    def forgotten_to_s(self) -> float:
        """`KnownBoot.forgotten_to_s`, if the boot's start has been shown again."""
        shown = (each for each in self.known if each.start < self.rewound_at < each.shown_at)
        return next((each.forgotten_to_s for each in shown if each.start == self.start), 0.0)

    def started(self, offset: int, boot_id: str | None, time: str | None) -> "BootState":
        """The state once a boot starts. One that may be history is not the latest yet."""
        is_in_doubt = any(each.shown_at < self.rewound_at for each in self.known)
        return BootState(
            start=offset,
            latest=self.latest if is_in_doubt else offset,
            noted_to=offset,
            has_start=True,
            is_young=True,
            boot_id=boot_id,
            time=time,
            known=self.known,
            rewound_at=self.rewound_at,
        )

    def identified(self, offset: int, early_text: str | None) -> Self:
        """The state once the boot has shown what no other does, such as a time in microseconds."""
        fingerprint = crc32(early_text.encode(errors="replace")) if early_text else 0
        state = self._replace(is_young=False, fingerprint=fingerprint, noted_to=offset)
        for index, old in enumerate(self.known if fingerprint else ()):
            if old.fingerprint == fingerprint and old.shown_at < self.rewound_at:
                known = (
                    *self.known[:index],
                    old._replace(shown_at=offset),
                    *self.known[index + 1 :],
                )
                return state._replace(start=old.start, known=known)
        known = (*self.known, KnownBoot(self.start, fingerprint, offset))[-MAX_KNOWN_BOOTS:]
        return state._replace(latest=self.start, known=known)

    def rewound(self, offset: int) -> Self:
        """The state where history may follow. A replay that was cut short is over."""
        state = self.identified(offset, None) if self.is_young and self.is_latest else self
        return state._replace(start=self.latest, is_young=False, rewound_at=offset)

    def forgetting(self, start: int, uptime_s: float) -> Self:
        """The state once a report of the boot at `start` is no longer remembered."""
        known = (
            each._replace(forgotten_to_s=max(each.forgotten_to_s, uptime_s))
            if each.start == start
            else each
            for each in self.known
        )
        return self._replace(known=tuple(known))

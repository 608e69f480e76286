"""The sd_notify protocol: what a service reports to systemd."""

import os
import socket
import time
from collections.abc import MutableMapping
from dataclasses import dataclass
from typing import Self

import structlog

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class Systemd:
    """The service manager. Without one, every message goes nowhere."""

    address: str | None = None
    watchdog_s: float | None = None
    """How long it waits for a WATCHDOG=1 before it kills the daemon."""

    @classmethod
    def take_from(cls, environ: MutableMapping[str, str]) -> Self:
        """Read the variables and remove them, or a child process could notify in our place."""
        address = environ.pop("NOTIFY_SOCKET", "")
        microseconds = environ.pop("WATCHDOG_USEC", "")
        watches_us = environ.pop("WATCHDOG_PID", str(os.getpid())) == str(os.getpid())
        if not address:
            return cls()
        if address.startswith("@"):
            address = "\0" + address[1:]
        watchdog_s = int(microseconds) / 1e6 if watches_us and microseconds.isdecimal() else None
        return cls(address, watchdog_s or None)

    def ready(self, status: str) -> None:
        """A start or a reload is over. `systemctl status` shows `status`."""
        self._send("READY=1", f"STATUS={' '.join(status.split())}")

    def reloading(self) -> None:
        """To be followed by `ready`. Type=notify-reload waits for ever without the time."""
        self._send("RELOADING=1", f"MONOTONIC_USEC={time.monotonic_ns() // 1000}")

    def alive(self) -> None:
        """Feed the watchdog."""
        self._send("WATCHDOG=1")

    def stopping(self, within_s: float) -> None:
        """A clean stop has begun, which may take longer than the unit allows."""
        self._send("STOPPING=1", f"EXTEND_TIMEOUT_USEC={int((within_s + 1) * 1e6)}")

    def _send(self, *assignments: str) -> None:
        if self.address is None:
            return
        message = "\n".join(assignments).encode(errors="replace")
        try:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
                sender.sendto(message, socket.MSG_DONTWAIT, self.address)
        except OSError as error:
            log.warning("cannot notify systemd", message=assignments[0], reason=str(error))

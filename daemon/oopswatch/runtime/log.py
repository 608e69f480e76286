"""The daemon's own output: text on a terminal, JSON otherwise. Writing it never blocks."""

import logging
import os
import queue
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Literal

import structlog
from structlog.typing import EventDict, Processor, WrappedLogger

from oopswatch.runtime.settings import Table
from oopswatch.text import printable

STDOUT_FD = 1
STDERR_FD = 2
MAX_WAITING_MESSAGES = 2_000  # Rides out a burst; a few MB if all are crash reports.
FLUSH_TIMEOUT_S = 0.5  # Ample for a reader that is alive, and small beside the time to stop.

_OURS = logging.getLogger("oopswatch")


class LogSettings(Table):
    """The [log] table."""

    level: Literal["debug", "info", "warning", "error"] = "info"
    format: Literal["auto", "text", "json"] = "auto"

    @property
    def for_people(self) -> bool:
        """Whether to write text rather than JSON."""
        return self.format == "text" or (self.format == "auto" and os.isatty(STDERR_FD))


class Output:
    """Writes from a thread, so that a paused terminal or a full pipe stalls no console."""

    def __init__(self) -> None:
        self._waiting: queue.Queue[tuple[int, str] | None] = queue.Queue()
        self._dropped = 0
        self._thread = threading.Thread(target=self._drain, name="output", daemon=True)
        self._thread.start()

    def write(self, fd: int, line: str) -> None:
        """Queue a line, or drop and count it when too many are waiting."""
        if self._waiting.qsize() < MAX_WAITING_MESSAGES:
            self._waiting.put((fd, line))
        else:
            self._dropped += 1

    def close(self) -> None:
        """Write what is waiting, unless nobody reads it."""
        self._waiting.put(None)
        self._thread.join(FLUSH_TIMEOUT_S)

    def _drain(self) -> None:
        while message := self._waiting.get():
            fd, line = message
            # Not through sys.stdout: a thread stuck holding its lock would abort Python's exit.
            data = f"{line}\n".encode(errors="backslashreplace")
            with suppress(OSError):
                while data:
                    data = data[os.write(fd, data) :]
            if self._dropped and self._waiting.empty():
                dropped, self._dropped = self._dropped, 0
                structlog.get_logger().warning("output was not read in time", dropped=dropped)


def wants_colour(fd: int) -> bool:
    """Whether `fd` is a terminal, and $NO_COLOR allows colour."""
    return os.isatty(fd) and not os.environ.get("NO_COLOR")


@contextmanager
def logging_to_stderr(settings: LogSettings) -> Iterator[Output]:
    """Send our log, and the warnings of libraries, to standard error."""
    output = Output()
    handler = _Handler(lambda line: output.write(STDERR_FD, line))
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            processors=[
                structlog.processors.add_log_level,
                structlog.stdlib.ProcessorFormatter.remove_processors_meta,
                structlog.processors.format_exc_info,
                *(_as_text() if settings.for_people else _as_json()),
            ]
        )
    )
    logging.root.addHandler(handler)
    logging.captureWarnings(True)
    structlog.configure(
        processors=[structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=lambda *_: _OURS,
    )
    set_level(settings)
    try:
        yield output
    finally:
        output.close()
        structlog.reset_defaults()
        logging.captureWarnings(False)
        logging.root.removeHandler(handler)


def set_level(settings: LogSettings) -> None:
    """Set our own level. Libraries stay at WARNING: their debug lines can hold webhook URLs."""
    _OURS.setLevel(settings.level.upper())
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(_OURS.level))


class _Handler(logging.Handler):
    def __init__(self, write: Callable[[str], None]) -> None:
        super().__init__()
        self._write = write

    def emit(self, record: logging.LogRecord) -> None:
        self._write(self.format(record))


def _as_json() -> list[Processor]:
    return [structlog.processors.TimeStamper("iso"), structlog.processors.JSONRenderer()]


def _as_text() -> list[Processor]:
    return [
        _quote_unprintable,
        structlog.processors.TimeStamper("%H:%M:%S", utc=False),
        structlog.dev.ConsoleRenderer(
            colors=wants_colour(STDERR_FD), pad_event_to=0, pad_level=False, sort_keys=False
        ),
    ]


def _quote_unprintable(_logger: WrappedLogger, _method: str, event: EventDict) -> EventDict:
    """Keep console text from commanding the terminal. A traceback keeps its lines."""
    for key, value in event.items():
        if key == "exception":
            event[key] = printable(value, keep="\n")
        elif isinstance(value, str):
            event[key] = printable(value)
    return event

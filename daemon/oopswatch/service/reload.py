"""Loads the settings, and applies changed ones while the daemon runs."""

import asyncio
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import structlog
from prometheus_client import Gauge

from oopswatch.config import Config, ConfigError
from oopswatch.kernel import warm_up
from oopswatch.kernelmap import KernelMap, MapError
from oopswatch.runtime.log import set_level
from oopswatch.runtime.tasks import in_background
from oopswatch.service.app import App
from oopswatch.service.systemd import Systemd
from oopswatch.store import ParserSetup

NEED_A_RESTART: dict[str, Callable[[Config], object]] = {
    "state": lambda config: config.state,
    "tree": lambda config: config.tree,
    "web": lambda config: config.web,
    "spool": lambda config: config.spool,
    "log.format": lambda config: config.log.format,
}

log = structlog.get_logger()


class Settings(NamedTuple):
    """All that the daemon reads from files at the start and at each reload."""

    config: Config
    parser: ParserSetup

    @classmethod
    def load(cls, config: Config, more_maps: Sequence[Path] = ()) -> Self:
        """Open the kernel maps that `config` names, and `more_maps`. Raises ConfigError."""
        rules, maps = config.parser_config()
        try:
            kernel_map = KernelMap([*maps, *more_maps]) if maps or more_maps else None
        except MapError as error:
            raise ConfigError(str(error)) from error
        warm_up(rules=rules, kernel_map=kernel_map)  # Or the first crash would stall every console.
        return cls(config, ParserSetup(rules=rules, kernel_map=kernel_map))


class Reloader:
    """Keeps the parts working under the latest good configuration."""

    def __init__(self, app: App, config: Config, systemd: Systemd) -> None:
        self._app, self._systemd = app, systemd
        self._at_start = self.config = config
        self._changed = asyncio.Event()
        self._succeeded = Gauge(
            "oopswatch_config_last_reload_successful",
            "0 if the latest reload was refused, and the configuration before it is still in use.",
            registry=app.registry,
        )
        self._succeeded.set(1)

    @property
    def status(self) -> str:
        """One line for `systemctl status`."""
        return f"Watching; the page is at {self._app.url}"

    async def work(self) -> None:
        """Run the parts' background work until cancelled, afresh after each reload."""
        while True:
            self._changed.clear()
            async with in_background(self._app.run_reloadable_jobs(self.config)):
                await self._changed.wait()

    async def reload_when(self, asked: asyncio.Event, load: Callable[[], Settings]) -> None:
        """Until cancelled, reload each time that `asked` is set."""
        while await asked.wait():
            asked.clear()
            self._systemd.reloading()
            try:
                settings = await asyncio.to_thread(load)
            except ConfigError as error:
                self._refuse(str(error).split("\n"))
            else:
                self._apply(*settings)

    def _refuse(self, mistakes: list[str]) -> None:
        self._succeeded.set(0)
        log.error("reload refused; the old configuration stays in use", mistakes=mistakes)
        self._systemd.ready(f"Reload refused: {mistakes[0]}")

    def _apply(self, config: Config, parser: ParserSetup) -> None:
        self.config = config
        set_level(config.log)
        self._app.apply(config, parser)
        self._changed.set()
        if keys := [key for key, of in NEED_A_RESTART.items() if of(config) != of(self._at_start)]:
            log.warning("some changes need a restart", keys=keys)
        self._succeeded.set(1)
        log.info("reloaded", sources=len(config.all_sources), webhooks=len(config.webhooks))
        self._systemd.ready(self.status)

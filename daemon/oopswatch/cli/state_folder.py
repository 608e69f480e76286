"""The state folder, which commands use with or without the daemon."""

import getpass
import os
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import cache, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from oopswatch.cli.options import SERVICE_STATE
from oopswatch.cli.terminal import refusing

if TYPE_CHECKING:
    from oopswatch.config import Config

T = TypeVar("T")


def state_folder(config_file: Path | None, state: Path | None) -> Path:
    """The state folder that `watch` would use, given the same options, or else the service's."""
    from oopswatch.store import default_state_folder

    if state:
        return state
    if not config_file:
        own = default_state_folder()
        has_own = "STATE_DIRECTORY" in os.environ or os.access(own, os.F_OK)
        return SERVICE_STATE if not has_own and os.access(SERVICE_STATE, os.R_OK) else own
    return _folders(config_file).state


def kernel_tree(config_file: Path | None, tree: Path | None) -> Path | None:
    """The clone of a kernel that the options name."""
    return tree or (config_file and _folders(config_file).tree)


@cache
def _folders(config_file: Path) -> "Config":
    from oopswatch.config import ConfigError, load_config

    with refusing(ConfigError):
        return load_config(config_file, "state", "tree")


def with_operations(command: Callable[..., Coroutine[None, None, T]]) -> Callable[..., T]:
    """Run a command with the operations on the state folder that its options give."""

    @wraps(command)
    def run(
        *, config_file: Path | None, state: Path | None, tree: Path | None = None, **arguments: Any
    ) -> T:
        import asyncio

        from oopswatch.operations import Operations
        from oopswatch.runtime.clock import Clock
        from oopswatch.store import DirectStore, StoreError

        store = DirectStore(state_folder(config_file, state))
        operations = Operations(store, Clock(), _login_name(), tree=kernel_tree(config_file, tree))
        with refusing(StoreError):
            return asyncio.run(command(operations, **arguments))

    return run


def _login_name() -> str | None:
    """The person's own, also when `sudo` runs the command as the daemon's user."""
    with suppress(KeyError, OSError):  # A container's user may have no name.
        return os.environ.get("SUDO_USER") or getpass.getuser()
    return None

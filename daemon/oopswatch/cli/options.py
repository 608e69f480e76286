"""Options that several commands share."""

import os
from collections.abc import Callable, Sequence
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

import click

from oopswatch.cli.terminal import refusing
from oopswatch.text import parse_duration

if TYPE_CHECKING:
    from oopswatch.config import Config, WatchOptions
    from oopswatch.kernel import Rules
    from oopswatch.kernelmap import KernelMap

SERVICE_STATE = Path("/var/lib/oopswatch")

format_option = click.option(
    "--format",
    "output_format",
    type=click.Choice(["text", "json"]),
    default="text",
    help="Text to read (the default), or one JSON record a line.",
)
config_option = click.option(
    "--config",
    "config_file",
    metavar="FILE",
    type=click.Path(path_type=Path, readable=False),
    envvar="OOPSWATCH_CONFIG",
    help="The TOML configuration. Default: $OOPSWATCH_CONFIG, else none.",
)
state_option = click.option(
    "--state",
    metavar="DIR",
    type=click.Path(path_type=Path, readable=False),
    help="The state folder. Default: the configured one, else $STATE_DIRECTORY, "
    "else $XDG_STATE_HOME/oopswatch, else ~/.local/state/oopswatch. If that does not exist, "
    f"commands other than watch use {SERVICE_STATE}.",
)
tree_option = click.option(
    "--tree",
    metavar="DIR",
    type=click.Path(path_type=Path, readable=False),
    help="A git clone of a kernel. Default: the configured one.",
)
map_option = click.option(
    "--map",
    "maps",
    metavar="FILE",
    multiple=True,
    type=click.Path(path_type=Path, readable=False),
    help="A map of your own kernel or driver, from `oopswatch index`. Can be repeated.",
)
_rules_option = click.option(
    "--config",
    "config_file",
    metavar="FILE",
    type=click.Path(path_type=Path, readable=False),
    help="A TOML configuration with your own patterns and overrides.",
)


class ParserArguments(TypedDict, total=False):
    """The keyword arguments for a parser that `--config` and `--map` give."""

    rules: "Rules"
    kernel_map: "KernelMap"


def parser_settings(config_file: Path | None, maps: Sequence[Path]) -> ParserArguments:
    """The parser's settings that the options give. A mistake in a file ends the command."""
    from oopswatch.kernelmap import KernelMap, MapError

    settings = ParserArguments()
    if config_file:
        from oopswatch.config import ConfigError, load_parser_config

        with refusing(ConfigError):
            settings["rules"], configured_maps = load_parser_config(config_file)
        maps = [*configured_maps, *maps]
    if maps:
        with refusing(MapError):
            settings["kernel_map"] = KernelMap(maps)
    return settings


def parser_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add `--config` and `--map` to a command that keeps no state. It gets them as `settings`.

    $OOPSWATCH_CONFIG is not read: a daemon's rules must not change a job's verdict unasked.
    """

    @wraps(command)
    def with_settings(*, config_file: Path | None, maps: Sequence[Path], **arguments: Any) -> None:
        command(settings=parser_settings(config_file, maps), **arguments)

    return _rules_option(map_option(with_settings))


def duration(context: click.Context, option: click.Parameter, text: str | None) -> float | None:
    """The callback that turns an option such as `--for 2h` into seconds."""
    try:
        return None if text is None else parse_duration(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from error


def configuration(config_file: Path | None, overrides: "WatchOptions | None" = None) -> "Config":
    """The configuration that the options give. A mistake in it ends the command."""
    from oopswatch.config import ConfigError, load_config

    with refusing(ConfigError):
        config = load_config(config_file)
        return overrides.apply(config) if overrides else config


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


def _folders(config_file: Path) -> "Config":
    from oopswatch.config import ConfigError, load_config

    with refusing(ConfigError):
        return load_config(config_file, "state", "tree")

"""Options that several commands share."""

from collections.abc import Callable, Sequence
from functools import reduce, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar

import click

from oopswatch.cli.terminal import refusing
from oopswatch.text import parse_duration, parse_labels

if TYPE_CHECKING:
    from oopswatch.config import Config, WatchOptions
    from oopswatch.kernel import Rules
    from oopswatch.kernelmap import KernelMap

T = TypeVar("T")

SERVICE_STATE = Path("/var/lib/oopswatch")

PATH = click.Path(path_type=Path, readable=False)
LOG_PATH = click.Path(readable=False, allow_dash=True)
"""Neither is checked here: whatever opens it can say better what is wrong."""

_MAX_LIMIT = 10**9  # As good as none, and well within what SQLite can count.

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def with_options(*options: Decorator) -> Decorator:
    """One decorator that adds all these options, in this order."""
    return lambda command: reduce(lambda inner, option: option(inner), reversed(options), command)


def formats_option(*others: str, help_text: str) -> Decorator:
    """`--format`, which is text or one of the others. The command gets it as `output_format`."""
    formats = click.Choice(["text", *others])
    return click.option("--format", "output_format", type=formats, default="text", help=help_text)


def label_option(help_text: str) -> Decorator:
    """A repeatable `--label NAME=VALUE`, which the command gets as the mapping `labels`."""
    return click.option(
        "--label",
        "labels",
        metavar="NAME=VALUE",
        multiple=True,
        callback=parsed_by(parse_labels),
        help=help_text,
    )


def parsed_by(
    parse: Callable[[Any], T],
) -> Callable[[click.Context, click.Parameter, Any], T | None]:
    """An option's callback. `parse` raises ValueError to say what is wrong with the value."""

    def callback(context: click.Context, option: click.Parameter, value: Any) -> T | None:
        try:
            return None if value is None else parse(value)
        except ValueError as error:
            raise click.BadParameter(str(error)) from error

    return callback


duration = parsed_by(parse_duration)
"""Turns an option such as `--for 2h` into seconds."""

format_option = formats_option(
    "json", help_text="Text to read (the default), or one JSON record a line."
)
limit_option = click.option(
    "--limit",
    metavar="N",
    type=click.IntRange(1),
    default=_MAX_LIMIT,
    callback=lambda context, option, limit: min(limit, _MAX_LIMIT),
    help="List no more than N.",
)
config_option = click.option(
    "--config",
    "config_file",
    metavar="FILE",
    type=PATH,
    envvar="OOPSWATCH_CONFIG",
    help="The TOML configuration. Default: $OOPSWATCH_CONFIG, else none.",
)
state_option = click.option(
    "--state",
    metavar="DIR",
    type=PATH,
    help="The state folder. Default: the configured one, else $STATE_DIRECTORY, "
    "else $XDG_STATE_HOME/oopswatch, else ~/.local/state/oopswatch. If that does not exist, "
    f"commands other than watch use {SERVICE_STATE}.",
)
tree_option = click.option(
    "--tree",
    metavar="DIR",
    type=PATH,
    help="A git clone of a kernel. Default: the configured one.",
)
map_option = click.option(
    "--map",
    "maps",
    metavar="FILE",
    multiple=True,
    type=PATH,
    help="A map of your own kernel or driver, from `oopswatch index`. Can be repeated.",
)
vmlinux_option = click.option(
    "--vmlinux",
    metavar="FILE",
    help="The kernel with debug information, to give frames their file and line.",
)
modules_option = click.option(
    "--modules",
    metavar="PATH",
    multiple=True,
    help="A .ko file with debug information, or a folder of them. Can be repeated.",
)
store_options = with_options(format_option, config_option, state_option)
export_options = with_options(
    formats_option(
        "json", "csv", help_text="Text to read (the default), one JSON record a line, or CSV."
    ),
    config_option,
    state_option,
)
_rules_option = click.option(
    "--config",
    "config_file",
    metavar="FILE",
    type=PATH,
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


def configuration(config_file: Path | None, overrides: "WatchOptions | None" = None) -> "Config":
    """The configuration that the options give. A mistake in it ends the command."""
    from oopswatch.config import ConfigError, load_config

    with refusing(ConfigError):
        config = load_config(config_file)
        return overrides.apply(config) if overrides else config

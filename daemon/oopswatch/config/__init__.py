"""The configuration: the parts' own settings, from a TOML file and the command line."""

from oopswatch.config.errors import ConfigError
from oopswatch.config.file import Config, load_config, load_parser_config
from oopswatch.config.options import WatchOptions
from oopswatch.config.warnings import warnings_about

__all__ = [
    "Config",
    "ConfigError",
    "WatchOptions",
    "load_config",
    "load_parser_config",
    "warnings_about",
]

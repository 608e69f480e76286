"""The configuration: the parts' own settings, from a TOML file and the command line."""

from oopswatch.config.errors import ConfigError
from oopswatch.config.file import Config, load_config, load_parser_config, load_state_folder
from oopswatch.config.overrides import Overrides
from oopswatch.config.parser import ParserConfig
from oopswatch.config.warnings import warnings_about

__all__ = [
    "Config",
    "ConfigError",
    "Overrides",
    "ParserConfig",
    "load_config",
    "load_parser_config",
    "load_state_folder",
    "warnings_about",
]

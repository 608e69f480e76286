"""The configuration: the parts' own settings, from a TOML file and the command line."""

from oopswatch.config.errors import ConfigError
from oopswatch.config.file import Config, load_config
from oopswatch.config.overrides import Overrides

__all__ = ["Config", "ConfigError", "Overrides", "load_config"]

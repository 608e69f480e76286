"""The configuration: the parts' own settings, from a TOML file and the command line."""

from oopswatch.config.doubts import doubts_about
from oopswatch.config.errors import ConfigError
from oopswatch.config.file import Config, load_config, load_state_folder
from oopswatch.config.overrides import Overrides

__all__ = ["Config", "ConfigError", "Overrides", "doubts_about", "load_config", "load_state_folder"]

"""What is no reason to refuse a configuration, yet will not work as things stand."""

from oopswatch.config.file import Config
from oopswatch.sources.settings import SourceSettings
from oopswatch.symbols import Symbols, SymbolsError


def warnings_about(config: Config) -> list[str]:
    """One line for each. Reads files; a kernel that is missing now may be built later."""
    doubts = []
    if not config.all_sources:
        doubts.append("no [[source]]: `watch` will need one on its command line")
    for number, source in enumerate(config.all_sources, 1):
        if isinstance(source, SourceSettings) and (source.vmlinux or source.modules):
            try:
                Symbols(source.vmlinux, source.modules).check()
            except SymbolsError as error:
                doubts.append(f"source[{number}] will have no symbols: {error}")
    return doubts

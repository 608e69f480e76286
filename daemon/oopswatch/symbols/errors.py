"""The one exception that leaves this package."""


class SymbolsError(Exception):
    """A file's symbols cannot be used. The message is for people."""

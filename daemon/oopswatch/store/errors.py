"""The one exception that leaves the store."""


class StoreError(Exception):
    """The store could not do what was asked, and changed nothing. The message is for people."""

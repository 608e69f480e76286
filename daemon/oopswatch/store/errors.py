"""The exceptions that leave the store."""


class StoreError(Exception):
    """The store could not do what was asked, and changed nothing. The message is for people."""


class StoreOutage(StoreError):
    """The fault lies with the disk or the database, not with what was asked: try again later."""


class StoreDamaged(StoreOutage):
    """The database seems to be damaged."""


class FolderInUse(StoreError):
    """Another daemon owns the state folder."""


class UnknownId(StoreError):
    """The store has no bug, crash, kernel or action of that name."""


class InvalidChange(StoreError):
    """A person asked for a change that cannot be made."""

"""The argument `ID|LOG`: a stored bug or crash, or the bugs of a log."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from oopswatch.cli.state_folder import with_operations
from oopswatch.cli.terminal import Refusal
from oopswatch.kernel import Crash
from oopswatch.upstream import Seen

if TYPE_CHECKING:
    from oopswatch.operations import Operations

_ID = re.compile(r"[0-9a-f]+", re.IGNORECASE)


def is_id(subject: str) -> bool:
    """A file of that name comes first."""
    return bool(_ID.fullmatch(subject)) and not os.path.exists(subject)  # noqa: PTH110 - Path's can raise


def stored_crash(prefix: str, config_file: Path | None, state: Path | None) -> tuple[Crash, Seen]:
    """The crash with this id, or the latest of the bug with it."""

    @with_operations
    async def look_up(operations: "Operations") -> tuple[Crash, Seen]:
        match = await operations.bugs.look_up(prefix)
        if match.crash is None or not match.crash.report:
            raise Refusal(f"no report of {prefix} is kept any more; give a log instead")
        return match.crash, await operations.bugs.seen(match.bug)

    return look_up(config_file=config_file, state=state)

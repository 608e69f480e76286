"""What this machine's own journal says of it."""

from pathlib import Path
from typing import NamedTuple

from oopswatch.sources.base import Refused
from oopswatch.sources.journal import journalctl
from oopswatch.sources.journal.entries import KERNEL_AS_JSON, JournalEntry, decode_entry
from oopswatch.sources.threads import in_thread

MACHINE_ID_FILE = Path("/etc/machine-id")

LAST_ENTRIES = 30

_SHUTDOWN_MATCHES = (
    ("MESSAGE_ID=98268866d1d54a499c4e98921d93bc40", "_UID=0"),  # logind announces it.
    ("_PID=1", "UNIT=shutdown.target"),
    ("SYSLOG_IDENTIFIER=systemd-shutdown",),  # All that `reboot --force` leaves.
)


class BootEnding(NamedTuple):
    """How a boot ended."""

    has_shutdown: bool
    last_lines: bytes
    """The kernel's, for the parser."""


async def selection() -> list[str]:
    """The arguments of journalctl for every boot of this machine, and no other machine's."""
    try:
        machine_id = (await in_thread(MACHINE_ID_FILE.read_text)).strip()
    except OSError:
        machine_id = ""
    # Without --merge, --follow keeps to one boot. With it, other machines' journals join in.
    return ["--merge", *([f"_MACHINE_ID={machine_id}"] if len(machine_id) == 32 else [])]


async def host_name() -> str | None:
    """The machine's name, also in a container. None if no kernel entry can be read."""
    try:
        ours = await selection()
        # The kernel's newest entry may be from before the machine had its name.
        newest = await _last(1, *KERNEL_AS_JSON, *ours) and await _last(1, "--output=json", *ours)
    except Refused:
        return None
    return newest[0].host if newest else None


async def ending_of(boot_id: str) -> BootEnding | None:
    """None if the journal does not have the boot, as when it is kept only in memory."""
    boot = ("--merge", f"_BOOT_ID={boot_id}")
    if not (entries := await _last(LAST_ENTRIES, *KERNEL_AS_JSON, *boot)):
        return None
    signs = [await _last(1, "--output=json", *boot, *each) for each in _SHUTDOWN_MATCHES]
    return BootEnding(any(signs), b"".join(each.line or b"" for each in entries))


async def _last(count: int, *arguments: str) -> list[JournalEntry]:
    lines = await journalctl.query([f"--lines={count}", *arguments], count)
    return list(filter(None, map(decode_entry, lines)))

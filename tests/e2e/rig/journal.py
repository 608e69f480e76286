"""Real journal files, written by systemd-journal-remote with no systemd running."""

import struct
import subprocess
from itertools import count

from tests.e2e.rig import debian

EPOCH_US = 1_700_000_000 * 10**6


class JournalWriter:
    def __init__(self):
        # With systemd's private library, since the installed one may be of an older version.
        root = debian.unpack("systemd-journal-remote", "libsystemd-shared", "libmicrohttpd12")
        [self._program] = root.glob("**/lib/systemd/systemd-journal-remote")
        libraries = ":".join({str(library.parent) for library in root.glob("**/lib*.so*")})
        self._environment = {"LD_LIBRARY_PATH": libraries, "SYSTEMD_LOG_LEVEL": "warning"}
        self._ticks = count(1)

    def append(self, path, messages, *, boot="a", clock_error_s=0, **fields):
        """Add a kernel entry for each message. A field that is None is left out."""
        export = b""
        for message in messages:
            uptime_us = next(self._ticks) * 1000
            export += _export(
                {
                    "__REALTIME_TIMESTAMP": EPOCH_US + uptime_us + clock_error_s * 10**6,
                    "__MONOTONIC_TIMESTAMP": uptime_us,
                    "_SOURCE_MONOTONIC_TIMESTAMP": uptime_us,
                    "_BOOT_ID": boot * 32,
                    "_TRANSPORT": "kernel",
                    "_HOSTNAME": "db1",
                    "MESSAGE": message,
                    **fields,
                }
            )
        command = [self._program, f"--output={path}", "-"]
        subprocess.run(command, input=export, env=self._environment, check=True)


def _export(entry):
    lines = []
    for name, value in entry.items():
        if isinstance(value, bytes):
            lines.append(b"%b\n%b%b\n" % (name.encode(), struct.pack("<Q", len(value)), value))
        elif value is not None:
            lines.append(f"{name}={value}\n".encode())
    return b"".join(lines) + b"\n"

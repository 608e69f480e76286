"""systemd's end of the sd_notify protocol."""

import os
import socket
from contextlib import contextmanager

from tests.support.waiting import DEADLINE_S


class Manager:
    def __init__(self, listener, watchdog_s):
        self._listener = listener
        self.environment = {
            **os.environ,
            "NOTIFY_SOCKET": "@" + listener.getsockname()[1:].decode(),
            "WATCHDOG_USEC": str(round(watchdog_s * 1e6)),
        }

    def expect(self, key):
        """The next message that assigns `key`."""
        while True:
            lines = self._listener.recv(4096).decode().split("\n")
            if key in (message := dict(line.split("=", 1) for line in lines)):
                return message


@contextmanager
def notify_socket(watchdog_s=0):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind("")  # The kernel picks an abstract name.
        listener.settimeout(DEADLINE_S)
        yield Manager(listener, watchdog_s)

"""Files from the servers in DEBUGINFOD_URLS, through elfutils' client and its cache."""

import atexit
import os
import re
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path

from oopswatch.symbols.binary import SymbolsError

CLIENT = "debuginfod-find"

MAX_DOWNLOADS = 4
"""At a time. A console can print any number of build ids."""

ASK_AGAIN_S = 60
"""How long an answer is kept. The client has a cache of its own, of misses too."""

_BUILD_ID = re.compile(r"(?:[0-9a-f]{2}){8,32}")


class StillDownloading(SymbolsError):
    """The file may yet arrive. The download goes on."""

    def __init__(self) -> None:
        super().__init__("they are still being downloaded")


class _Download:
    """One run of the client, which gives up by itself on a server that has stalled."""

    def __init__(self, request: tuple[str, ...]) -> None:
        self.started = time.monotonic()
        self._path: Path | None = None
        self.done = threading.Event()
        try:
            self.process = subprocess.Popen(
                [CLIENT, *request],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
        except OSError as error:
            raise SymbolsError(f"cannot run {CLIENT}: install debuginfod's client") from error
        threading.Thread(target=self._finish, name="debuginfod", daemon=True).start()

    def result(self, patience_s: float | None) -> Path | None:
        left_s = None if patience_s is None else self.started + patience_s - time.monotonic()
        if not self.done.wait(left_s):
            raise StillDownloading
        return self._path

    def _finish(self) -> None:
        path = self.process.communicate()[0].removesuffix(b"\n")
        self._path = Path(os.fsdecode(path)) if self.process.returncode == 0 else None
        self.done.set()


_downloads: dict[tuple[str, ...], _Download] = {}
_lock = threading.Lock()


def is_configured() -> bool:
    """Whether any server may be contacted."""
    return bool(os.environ.get("DEBUGINFOD_URLS", "").strip())


def fetch(build_id: str | None, patience_s: float | None, source: str = "") -> Path | None:
    """A build's debug information, or the `source` file that has this absolute path in it.

    Patience counts from the start of the download, so that a long one delays only its first crash.
    """
    if not (is_configured() and build_id and _BUILD_ID.fullmatch(build_id)):
        return None
    if source and not (source.startswith("/") and source.isprintable()):
        return None
    request = ("source", build_id, source) if source else ("debuginfo", build_id)
    with _lock:
        for key, each in list(_downloads.items()):
            if each.done.is_set() and each.started < time.monotonic() - ASK_AGAIN_S:
                del _downloads[key]
        if request not in _downloads:
            if sum(not each.done.is_set() for each in _downloads.values()) >= MAX_DOWNLOADS:
                raise StillDownloading
            _downloads[request] = _Download(request)
        download = _downloads[request]
    return download.result(patience_s)


@atexit.register
def stop() -> None:
    """End the downloads, and forget the answers."""
    with suppress(KeyError):
        while True:
            _downloads.popitem()[1].process.terminate()

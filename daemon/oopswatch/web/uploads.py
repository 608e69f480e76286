"""Importing logs that are sent as a request's body, or as the files of a form."""

import asyncio
import hashlib
import os
import shutil
import threading
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

import aiofiles
from aiohttp import BodyPartReader, web
from aiohttp.http_exceptions import HttpProcessingError
from multidict import MultiDict

from oopswatch.logfiles import File, Unread, read_file
from oopswatch.operations.importer import Importer, Summary
from oopswatch.web.backend import Backend
from oopswatch.web.errors import RequestError
from oopswatch.web.inputs import ImportQuery, fields_of
from oopswatch.web.limits import MAX_UPLOAD_BYTES

MAX_FILES = 1000
"""In one form. More logs can be sent as an archive."""

MAX_RECEIVING_S = 900
"""Enough for the largest upload at 2.5 Mbit/s. A sender that stalls keeps out all others."""

MAX_ERRORS = 20
"""Listed in the answer. An archive can hold any number of unreadable logs."""

_CHUNK_BYTES = 256 * 1024

_MALFORMED = (ValueError, RuntimeError, AssertionError, HttpProcessingError)
"""How aiohttp refuses a form. Version 3.12 asserts that one is not cut off."""


class Imported(NamedTuple):
    """What an upload came to."""

    summary: Summary
    errors: list[str]
    """A sentence for each log that could not be read to its end."""


class _File(NamedTuple):
    name: str
    path: Path
    digest: str
    """Of its content, by which a second upload of it is known under any name."""


class Uploads:
    """Takes one upload at a time, which bounds the disk space and the CPU that they use.

    An upload is saved whole before it is imported, so one that is cut off changes nothing.
    """

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._folder = backend.store.folder / "upload"
        self._lock = asyncio.Lock()
        self._received_bytes = 0

    async def import_logs(self, request: web.Request) -> Imported:
        """Receive a request's logs, and store their crashes."""
        query = fields_of(request.query, ImportQuery, strict=True)
        if self._lock.locked():
            raise RequestError(HTTPStatus.CONFLICT, "Another import is running. Try again later.")
        async with self._lock:
            cancelled = threading.Event()
            try:
                files, query = await self._receive(request, query)
                return await asyncio.to_thread(self._import, files, query, cancelled)
            finally:
                cancelled.set()
                await asyncio.to_thread(shutil.rmtree, self._folder, ignore_errors=True)

    async def _receive(
        self, request: web.Request, query: ImportQuery
    ) -> tuple[list[_File], ImportQuery]:
        self._received_bytes = 0
        try:
            self._folder.mkdir(exist_ok=True)
            async with asyncio.timeout(MAX_RECEIVING_S):
                if request.content_type == "multipart/form-data":
                    return await self._receive_form(request)
                return [await self._save(query.name, 0, request.content.read)], query
        except (*_MALFORMED, ConnectionError, TimeoutError):
            message = "The upload was cut off or malformed, so nothing was imported."
            raise RequestError(HTTPStatus.BAD_REQUEST, message) from None
        except OSError as error:
            message = f"The upload cannot be saved: {error.strerror}."
            raise RequestError(HTTPStatus.SERVICE_UNAVAILABLE, message) from error

    async def _receive_form(self, request: web.Request) -> tuple[list[_File], ImportQuery]:
        fields, files = MultiDict(request.query), list[_File]()
        async for part in await request.multipart():
            if not isinstance(part, BodyPartReader):
                raise ValueError("a form within the form")
            if len(files) >= MAX_FILES or len(fields) > 2 * MAX_FILES:
                message = f"A form can have {MAX_FILES:,} files. Send more as one archive."
                raise RequestError(HTTPStatus.BAD_REQUEST, message)
            if part.filename is None:
                fields.add(part.name or "", await part.text())
            else:
                files.append(await self._save(part.filename, len(files), part.read_chunk))
        return files, fields_of(fields, ImportQuery, strict=True)

    async def _save(self, name: str, number: int, read: Callable[[int], Awaitable[bytes]]) -> _File:
        path, digest = self._folder / str(number), hashlib.blake2b()
        async with aiofiles.open(path, "wb") as file:
            while chunk := await read(_CHUNK_BYTES):
                self._received_bytes += len(chunk)
                if self._received_bytes > MAX_UPLOAD_BYTES:
                    raise web.HTTPRequestEntityTooLarge(MAX_UPLOAD_BYTES, self._received_bytes)
                digest.update(chunk)
                await file.write(chunk)
        return _File(name, path, digest.hexdigest())

    def _import(
        self, files: list[_File], query: ImportQuery, cancelled: threading.Event
    ) -> Imported:
        """Runs in a thread, which ends at its next read once `cancelled` is set."""
        if not self._received_bytes:
            raise RequestError(HTTPStatus.BAD_REQUEST, "There is no log in the request.")
        store, errors = self._backend.store, list[str]()
        importer = Importer(store.folder, self._backend.clock, store.parser)

        def on_read(_: int) -> None:
            if cancelled.is_set():
                raise asyncio.CancelledError

        def import_file(file: _File, modified_at: float) -> None:
            path = str(file.path)

            def on_error(unread: Unread) -> None:
                name, reason, is_skipped = unread
                if len(errors) < MAX_ERRORS and not is_skipped:
                    errors.append(f"{file.name}{name.removeprefix(path)}: {reason}")

            os.utime(path, (modified_at, modified_at))
            for log in read_file(File(path), on_error, on_read):
                member = log.name.removeprefix(path)
                named = log._replace(name=file.name + member)
                importer.add_upload(named, file.name, file.digest, query.labels)

        now = self._backend.clock.now()
        for file, time in zip_longest(files, query.time[: len(files)]):
            import_file(file, min(time.timestamp(), now) if time else now)
        summary = importer.flush()
        if not summary.logs:
            reasons = "; ".join(errors) or "There is no log in the upload."
            raise RequestError(HTTPStatus.BAD_REQUEST, reasons)
        return Imported(summary, errors)


UPLOADS = web.AppKey("uploads", Uploads)

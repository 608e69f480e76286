"""How large a request may be, and the count of those that were refused for their size or form."""

import logging
from http import HTTPStatus

from aiohttp import web
from aiohttp.http_exceptions import HttpProcessingError, LineTooLong
from aiohttp.typedefs import Handler
from prometheus_client import CollectorRegistry, Counter

from oopswatch.text import size
from oopswatch.web.errors import RequestError

MAX_BODY_BYTES = 64 * 1024
"""The largest form, with every crash of the longest page ticked, is about 17 kB."""

MAX_UPLOAD_BYTES = 256 * 1024 * 1024
"""For logs to import, which go to the disk as they arrive."""

MAX_LINE_BYTES = 8190
"""For the address and for each header. Proxies allow about as much."""

_UPLOAD_PATHS = ("/import", "/api/v1/import")


class Limits:
    """Words and counts the refusals of requests that are too large or are not HTTP."""

    def __init__(self, registry: CollectorRegistry) -> None:
        refused = Counter(
            "oopswatch_refused_requests_total",
            "HTTP requests that were too large, or were not HTTP.",
            ["reason"],
            registry=registry,
        )
        self._too_large = refused.labels("too_large")
        self._malformed = refused.labels("malformed")

    @web.middleware
    async def check_body(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """Answer 413 to a body past its limit: at once, if it declares its length."""
        limit = MAX_UPLOAD_BYTES if request.path in _UPLOAD_PATHS else MAX_BODY_BYTES
        try:
            if (request.content_length or 0) <= limit:
                return await handler(request)
        except web.HTTPRequestEntityTooLarge:
            pass
        self._too_large.inc()
        message = f"The body of this request can have at most {size(limit)}."
        raise RequestError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, message)

    def logger(self) -> logging.Logger:
        """The logger for aiohttp's server. It counts unreadable requests instead of logging them.

        aiohttp would quote such a request, with its token.
        """
        logger = logging.Logger("aiohttp.server")
        logger.parent = logging.getLogger(logger.name)
        logger.addFilter(self._is_worth_logging)
        return logger

    def _is_worth_logging(self, record: logging.LogRecord) -> bool:
        error = record.exc_info[1] if record.exc_info else None
        if not isinstance(error, HttpProcessingError):
            return True
        (self._too_large if isinstance(error, LineTooLong) else self._malformed).inc()
        return False

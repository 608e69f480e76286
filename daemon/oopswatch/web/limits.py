"""How large a request may be, and the count of those that were refused for their size or form."""

import logging
from http import HTTPStatus

from aiohttp import web
from aiohttp.http_exceptions import HttpProcessingError, LineTooLong
from aiohttp.typedefs import Handler
from prometheus_client import CollectorRegistry, Counter

from oopswatch.web.errors import RequestError

MAX_BODY_BYTES = 64 * 1024
"""The largest form, with every bug of the longest page ticked, is about 8 kB."""

MAX_LINE_BYTES = 8190
"""For the address and for each header. Proxies allow about as much."""


class Limits:
    """aiohttp enforces the limits. This words its refusals, and counts them."""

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
        """A body that declares too great a length is refused unread."""
        try:
            if (request.content_length or 0) <= MAX_BODY_BYTES:
                return await handler(request)
        except web.HTTPRequestEntityTooLarge:
            pass
        self._too_large.inc()
        message = f"The body of a request can have at most {MAX_BODY_BYTES:,} bytes."
        raise RequestError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, message)

    def logger(self) -> logging.Logger:
        """One for this server alone, which passes on all but unreadable requests."""
        logger = logging.Logger("aiohttp.server")
        logger.parent = logging.getLogger(logger.name)
        logger.addFilter(self._is_worth_logging)
        return logger

    def _is_worth_logging(self, record: logging.LogRecord) -> bool:
        """Count an unreadable request instead of logging it: aiohttp quotes it, token and all."""
        error = record.exc_info[1] if record.exc_info else None
        if not isinstance(error, HttpProcessingError):
            return True
        (self._too_large if isinstance(error, LineTooLong) else self._malformed).inc()
        return False

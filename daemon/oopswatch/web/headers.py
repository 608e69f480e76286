"""What every response tells the browser, in case console text ever did reach a page as markup."""

from aiohttp import hdrs, web

_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "form-action 'self'",
    "base-uri 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)

_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # With `no-referrer`, our own forms would have no Origin.
    "X-Content-Type-Options": "nosniff",
    hdrs.SERVER: "oopswatch",
}


async def protect(request: web.Request, response: web.StreamResponse) -> None:
    """Add the headers. Only static files may be cached, and those are checked at each use."""
    response.headers.update(_HEADERS)
    is_static = request.path.startswith("/static/")
    response.headers[hdrs.CACHE_CONTROL] = "no-cache" if is_static else "no-store"

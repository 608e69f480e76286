"""Which proxy an HTTP request goes through."""

from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from oopswatch.text.hosts import LOOPBACK_HOSTS


def proxy_for(url: str) -> str | None:
    """The environment's proxy. aiohttp's `trust_env` would also send passwords from ~/.netrc."""
    parts = urlsplit(url)
    if parts.hostname in LOOPBACK_HOSTS or proxy_bypass(parts.hostname or ""):
        return None
    return getproxies().get(parts.scheme)

"""How a server is reached, and why it could not be, in the same words for every client."""

import os
import socket
import ssl
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp

from oopswatch.text.hosts import LOOPBACK_HOSTS


def network_failure(error: Exception) -> str | None:
    """The reason, or None for an error of another kind. The error's own text may quote a URL."""
    match error:
        case aiohttp.ClientConnectorDNSError() | socket.gaierror():
            return "its host name could not be resolved"
        case ssl.SSLCertVerificationError():
            return "its TLS certificate could not be verified"
        case ssl.SSLError():
            return "the TLS handshake failed"
        case OSError(errno=int(number)):
            return os.strerror(number).lower()
    return None


def proxy_for(url: str) -> str | None:
    """The environment's proxy. aiohttp's `trust_env` would also send passwords from ~/.netrc."""
    parts = urlsplit(url)
    if parts.hostname in LOOPBACK_HOSTS or proxy_bypass(parts.hostname or ""):
        return None
    return getproxies().get(parts.scheme)

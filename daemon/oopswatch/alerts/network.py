"""Why a server could not be reached, in the same words for webhooks, mail and NATS."""

import os
import socket
import ssl

import aiohttp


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

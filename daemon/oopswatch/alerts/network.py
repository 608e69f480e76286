"""Why a server could not be reached, in the same words for webhooks and for NATS."""

import os
import socket
import ssl

import aiohttp


def network_failure(error: Exception) -> str | None:
    """None for any other error. Never the error's own text, which may quote a secret URL."""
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

"""Ports for what cannot be told to choose its own."""

import socket
from contextlib import suppress

# Below the range from which Linux gives ports to clients, as any of those could be taken between
# the probe and its use.
PORTS = range(20_000, 32_000)

_claims = []


def free_port():
    """A port that is free for TCP and UDP, and that no other test process is given meanwhile."""
    for port in PORTS:
        with suppress(OSError), socket.socket(socket.AF_UNIX) as claim:
            claim.bind(f"\0oopswatch-test-port-{port}")
            for kind in socket.SOCK_STREAM, socket.SOCK_DGRAM:
                with socket.socket(type=kind) as probe:
                    probe.bind(("127.0.0.1", port))
            _claims.append(claim.dup())
            return port
    raise OSError("no port is free")

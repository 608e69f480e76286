"""Publishing one edge's messages to one stream."""

from collections.abc import Iterable
from typing import Literal

from nats.aio.client import Client

from oopswatch.fleet.edge.shorten import Content
from oopswatch.fleet.messages import EdgeIdentity, encode
from oopswatch.fleet.streams import FleetStream

HEADER_BYTES = 256
"""The server counts them towards its limit, and drops a client that exceeds it."""

Fit = Literal["whole", "shortened", "too_large"]


class Publisher:
    """Publishes each message in the longest form that the server's size limit allows."""

    def __init__(self, client: Client, stream: FleetStream, sender: EdgeIdentity) -> None:
        self._js, self._sender = client.jetstream(), sender
        self._subject = stream.prefix + sender.id
        limits = (client.max_payload, stream.info.config.max_msg_size)
        self.limit_bytes = min(each for each in limits if each and each > 0) - HEADER_BYTES

    async def publish(self, forms: Iterable[Content], message_id: str | None = None) -> Fit:
        """Return once the stream has stored the first form that fits."""
        for number, form in enumerate(forms):
            if payload := encode(self._sender, form, self.limit_bytes):
                headers = {"Nats-Msg-Id": message_id} if message_id else None
                await self._js.publish(self._subject, payload, headers=headers)
                return "shortened" if number else "whole"
        return "too_large"

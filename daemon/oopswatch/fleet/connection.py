"""The connection to NATS. The client fails over between servers; this restarts the work on it."""

import asyncio
import base64
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

import nats.errors
import nats.js.errors
import nkeys
import structlog
from nats.aio.client import Client

from oopswatch.fleet.address import ClusterAddress
from oopswatch.fleet.settings import FleetSettings
from oopswatch.fleet.status import ConnectionStatus
from oopswatch.runtime.backoff import backoff_s
from oopswatch.runtime.clock import Clock
from oopswatch.runtime.network import network_failure
from oopswatch.store import StoreError

PING_S = 5
"""A server that hangs, and does not close, is given up after three of these."""

CONNECT_S = 5
FIRST_RETRY_S = 1.0
LONGEST_RETRY_S = 2.0
"""Short, as the usual failure is a leader election of a few seconds."""

CLOSE_S = 0.5
CANCEL_AGAIN_S = 0.1

Work = Callable[[Client], Coroutine[object, object, None]]
"""A job that runs until it fails, and reports each success to the `ConnectionStatus`."""

log = structlog.get_logger()


class NatsConnection:
    """Runs work whenever there is a connection, and again after each failure."""

    def __init__(
        self,
        address: ClusterAddress,
        settings: FleetSettings,
        status: ConnectionStatus,
        clock: Clock,
    ) -> None:
        self._address, self._settings, self._status = address, settings, status
        self._clock = clock
        self._failures = 0
        self._changed = asyncio.Event()
        self._denial: str | None = None

    async def run(self, work: Work) -> None:
        """Connect and run `work`, again after each failure, until cancelled."""
        while True:
            client = Client()
            try:
                await run_until_failure(self._keep_working(client, work))
            except Exception as error:
                self._fail(error)
            finally:
                with suppress(Exception):
                    async with asyncio.timeout(CLOSE_S):
                        await client.close()
            await self._back_off()

    async def _keep_working(self, client: Client, work: Work) -> None:
        """Run `work` while connected, until the client closes, as when its login is revoked."""
        await client.connect(**await asyncio.to_thread(self._options))
        while not client.is_closed:
            self._changed.clear()
            if not client.is_connected:
                await self._changed.wait()
                continue
            self._denial, self._failures = None, 0
            try:
                await run_until_failure(work(client), self._raise_when_lost(client))
            except Exception as error:
                self._fail(error)
            await self._back_off()

    async def _back_off(self) -> None:
        self._failures += 1
        await self._clock.sleep(backoff_s(self._failures, FIRST_RETRY_S, LONGEST_RETRY_S))

    async def _raise_when_lost(self, client: Client) -> None:
        await self._changed.wait()
        raise client.last_error or nats.errors.ConnectionClosedError

    def _fail(self, error: Exception) -> None:
        # A request that is not permitted gets no answer, and the reason comes separately.
        reason = self._denial if self._denial and isinstance(error, TimeoutError) else None
        reason = reason or _describe(error)
        if reason is None:
            reason = f"internal error: {error!r}"
            if reason != self._status.problem.reason:
                log.error("the fleet's work failed unexpectedly", exc_info=error)
        self._status.failed(reason)

    async def _on_error(self, error: Exception) -> None:
        if "permissions violation" in str(error):
            self._denial = _describe(error)
        self._fail(error)

    async def _on_change(self) -> None:
        self._changed.set()

    def _options(self) -> dict[str, Any]:
        return {
            "servers": list(self._address.servers),
            "name": f"oopswatch {self._settings.name}",
            "tls": self._settings.tls_context(),
            "connect_timeout": CONNECT_S,
            "max_reconnect_attempts": -1,
            "reconnect_time_wait": 1,
            "ping_interval": PING_S,
            "error_cb": self._on_error,
            "disconnected_cb": self._on_change,
            "reconnected_cb": self._on_change,
            "closed_cb": self._on_change,
            **(self._address.login or _login(self._settings)),
        }


async def run_until_failure(*jobs: Coroutine[object, object, None]) -> None:
    """Run the jobs like a TaskGroup, but raise only the first failure, and cancel repeatedly.

    nats-py swallows a cancellation in several places, so a TaskGroup could wait for ever.
    """
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_EXCEPTION)
    finally:
        for task in tasks:
            _cancel_until_done(task)
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in tasks:
        if task in done and not task.cancelled():
            task.result()


def _cancel_until_done(task: asyncio.Task[None]) -> None:
    if task.cancel():
        task.get_loop().call_later(CANCEL_AGAIN_S, _cancel_until_done, task)


def _login(settings: FleetSettings) -> dict[str, Any]:
    if settings.password:
        return {"user": settings.user, "password": settings.password.get_secret_value()}
    if settings.token:
        return {"token": settings.token.get_secret_value()}
    seed, jwt = settings.seed, settings.jwt
    if seed and jwt:
        # Not `user_credentials`: the client's own reader never returns from an imperfect file.
        key = nkeys.from_seed(seed.encode())
        return {
            "user_jwt_cb": jwt.encode,
            "signature_cb": lambda nonce: base64.b64encode(key.sign(nonce.encode())),
        }
    return {"nkeys_seed_str": seed}


def _describe(error: Exception) -> str | None:
    """The reason for an expected failure; None for a bug. The client has no secret to quote."""
    if isinstance(error, TimeoutError):
        return "no answer in time"
    if reason := network_failure(error):
        return reason
    match error:
        case nats.js.errors.APIError(description=str(description)):
            return description
        case nats.js.errors.APIError():
            return "JetStream is not available"
        case nats.errors.Error() | OSError() | StoreError() | ValueError():
            return str(error).removeprefix("nats: ").strip("' ") or type(error).__name__
    return None

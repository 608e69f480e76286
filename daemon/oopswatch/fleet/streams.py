"""The fleet's two streams: every crash, and each edge's latest state.

They are apart so that heartbeats neither push crashes out nor wait behind them.
"""

from typing import Any, NamedTuple

import structlog
from nats.js import JetStreamContext
from nats.js.api import StorageType, StreamConfig, StreamInfo
from nats.js.errors import NotFoundError

from oopswatch.fleet.hub.registry import FORGOTTEN_AFTER_S
from oopswatch.fleet.settings import FleetSettings

DUPLICATE_WINDOW_S = 120
"""A repeat that comes later takes room in the stream, and is dropped by the hub."""

MAX_STATE_BYTES = 128 << 20
"""Ten times what 100,000 consoles need."""

_DAY_S = 86_400

log = structlog.get_logger()


class FleetStream(NamedTuple):
    """A JetStream stream, as the server described it."""

    name: str
    prefix: str
    """An edge publishes to this prefix followed by its id."""
    info: StreamInfo

    @property
    def is_alone_in_a_cluster(self) -> bool:
        """Whether it has one copy, where there are servers for more."""
        return bool(self.info.cluster and self.info.cluster.name and not self.info.cluster.replicas)


async def ensure(
    js: JetStreamContext, settings: FleetSettings, *, is_hub: bool
) -> tuple[FleetStream, FleetStream]:
    """The streams of crashes and of states, which are created if they are missing.

    Only a hub changes one, and only by the keys it was given.
    """
    name, given = settings.stream, settings.model_fields_set if is_hub else set()
    limits: dict[str, dict[str, Any]] = {
        "replicas": {"num_replicas": settings.replicas},
        "max_age_days": {"max_age": round(settings.max_age_days * _DAY_S)},
        "max_bytes": {"max_bytes": settings.max_bytes},
    }
    defaults = {key: value for each in limits.values() for key, value in each.items()}
    chosen = {key: defaults[key] for each in given & limits.keys() for key in limits[each]}
    of_states = {
        "num_replicas": settings.replicas,
        "max_age": FORGOTTEN_AFTER_S,
        "max_bytes": MAX_STATE_BYTES,
        "max_msgs_per_subject": 1,
    }
    replicas = limits["replicas"] if "replicas" in given else {}
    return (
        await _ensure(js, name, f"{name}.crash.", defaults, chosen),
        await _ensure(js, f"{name}-state", f"{name}.state.", of_states, replicas),
    )


async def _ensure(
    js: JetStreamContext, name: str, prefix: str, at_first: dict[str, Any], always: dict[str, Any]
) -> FleetStream:
    try:
        info = await js.stream_info(name)
    except NotFoundError:
        config = StreamConfig(
            name=name,
            subjects=[f"{prefix}*"],
            storage=StorageType.FILE,
            duplicate_window=DUPLICATE_WINDOW_S,
        )
        await js.add_stream(config, **at_first)
        log.info("stream created", stream=name, **at_first)
        info = await js.stream_info(name)
    if changes := {
        key: value for key, value in always.items() if getattr(info.config, key) != value
    }:
        await js.update_stream(info.config, **changes)
        log.info("stream changed", stream=name, **changes)
        info = await js.stream_info(name)
    return FleetStream(name, prefix, info)

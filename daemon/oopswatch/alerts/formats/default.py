"""oopswatch's own payload: the whole bug and crash records."""

from typing import Any

from oopswatch.store import Alert

SCHEMA = 1


def payload(alert_id: str, alert: Alert) -> dict[str, Any]:
    """The body of the request."""
    return {"schema": SCHEMA, "id": alert_id, "event": alert.event, **alert.content}

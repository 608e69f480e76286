"""The headers of the Standard Webhooks specification."""

import base64
import hmac


def signing_key(secret: str) -> bytes:
    """The key in a secret: base64, with or without `whsec_` before it and padding after it."""
    encoded = secret.strip().removeprefix("whsec_").rstrip("=")
    try:
        key = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except ValueError:
        key = b""
    if not key:
        raise ValueError("expected whsec_ and a base64 key, as from `openssl rand -base64 32`")
    return key


def webhook_headers(alert_id: str, now: float, body: bytes, secret: str | None) -> dict[str, str]:
    """The id and time of one attempt and, given a secret, the signature over them and the body."""
    timestamp = str(int(now))
    headers = {"webhook-id": alert_id, "webhook-timestamp": timestamp}
    if secret is not None:
        signed = f"{alert_id}.{timestamp}.".encode() + body
        digest = hmac.digest(signing_key(secret), signed, "sha256")
        headers["webhook-signature"] = f"v1,{base64.b64encode(digest).decode()}"
    return headers

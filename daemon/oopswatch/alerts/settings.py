"""The settings of a webhook."""

from collections import Counter
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, SecretStr, field_validator

from oopswatch.alerts.signing import signing_key
from oopswatch.kernel import Severity

MAX_NAME_CHARS = 64
"""A name is a metric label, and stands in every log line about the webhook."""


class WebhookSettings(BaseModel):
    """One [[webhook]]."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    name: str = "webhook"
    """Stands for the URL in the database, logs and metrics."""
    url: SecretStr
    secret: SecretStr | None = None
    min_severity: Severity = "warning"
    timeout_s: float = Field(10, gt=0, le=300)

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str) -> str:
        if not 0 < len(name) <= MAX_NAME_CHARS or not name.isprintable() or "://" in name:
            raise ValueError(f"expected 1 to {MAX_NAME_CHARS} printable characters, and no URL")
        return name

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: SecretStr) -> SecretStr:
        text = url.get_secret_value().strip()
        if not _is_http_url(text):
            raise ValueError("expected an http:// or https:// URL")
        return SecretStr(text)

    @field_validator("secret")
    @classmethod
    def _check_secret(cls, secret: SecretStr | None) -> SecretStr | None:
        if secret is not None:
            signing_key(secret.get_secret_value())
        return secret


def _is_http_url(text: str) -> bool:
    try:
        parts = urlsplit(text)
        has_address = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return parts.scheme in ("http", "https") and has_address and len(text.split()) == 1


def _check_names_differ(webhooks: tuple[WebhookSettings, ...]) -> tuple[WebhookSettings, ...]:
    for name, uses in Counter(webhook.name for webhook in webhooks).items():
        if uses > 1:
            raise ValueError(f"expected a different `name` for each, but {uses} are named {name}")
    return webhooks


Webhooks = Annotated[tuple[WebhookSettings, ...], AfterValidator(_check_names_differ)]

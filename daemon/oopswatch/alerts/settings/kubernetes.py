"""The [[kubernetes]] table."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, field_validator

from oopswatch.alerts.settings.target import (
    Event,
    TargetName,
    TargetSettings,
)
from oopswatch.runtime.settings import expect
from oopswatch.text.hosts import is_http_url
from oopswatch.text.placeholders import names_in

_SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")

_IS_API_SERVER = expect(
    "the https:// URL of the API server",
    lambda url: is_http_url(url) and url.startswith("https://") and "@" not in url,
)
_IS_NOT_THE_KUBELETS = expect(
    "a condition that is not one of the kubelet's own",
    lambda name: name not in ("Ready", "NetworkUnavailable") and not name.endswith("Pressure"),
)


class KubernetesSettings(TargetSettings):
    """One [[kubernetes]]. By default it is the cluster that the daemon's pod runs in."""

    kind = "kubernetes"
    obeys_mutes = False

    name: TargetName = "kubernetes"
    events: tuple[Event, ...] = ("machine.fault", "crash", "machine.recovered")
    server: Annotated[str, _IS_API_SERVER] = "https://kubernetes.default.svc"
    token_file: Path = _SERVICE_ACCOUNT / "token"
    ca_file: Path = _SERVICE_ACCOUNT / "ca.crt"
    node: str | None = Field(default=None, min_length=1)
    """Its name, which may hold labels. Without it, a node is named as its machine is."""
    condition: Annotated[str, Field(pattern=r"^[A-Z][A-Za-z0-9]{0,62}$"), _IS_NOT_THE_KUBELETS] = (
        "MachineFault"
    )
    timeout_s: float = Field(default=10, gt=0, le=300)

    @property
    def placeholder_names(self) -> set[str]:
        """The placeholders in the node's name."""
        return names_in(self.node or "")

    @field_validator("events", mode="before")
    @classmethod
    def _refuse_events(cls, _: object) -> None:
        raise ValueError("expected no `events`: a cluster gets each crash that passes the rules")

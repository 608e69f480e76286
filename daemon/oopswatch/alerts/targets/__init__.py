"""The kinds of target, one file each. A target makes single attempts; `delivery` does the rest."""

from typing import Protocol

from oopswatch.alerts.outcome import AttemptResult, Outcome
from oopswatch.alerts.settings import (
    ActionSettings,
    KubernetesSettings,
    MailSettings,
    TargetSettings,
    WebhookSettings,
)
from oopswatch.alerts.substitution import PlaceholderError
from oopswatch.alerts.targets.action import ActionTarget
from oopswatch.alerts.targets.kubernetes import Kubernetes
from oopswatch.alerts.targets.mail import Mail
from oopswatch.alerts.targets.webhook import Webhook
from oopswatch.alerts.template import TemplateError
from oopswatch.runtime.clock import Clock
from oopswatch.store import Pending


class Target(Protocol):
    """Somewhere that alerts go."""

    async def send(self, pending: Pending, now: float) -> Outcome:
        """Make one attempt, in bounded time. It raises only if the alert cannot be formatted."""

    async def aclose(self) -> None:
        """Release what the target holds."""


def open_target(settings: TargetSettings, clock: Clock) -> Target:
    """The target that these settings describe."""
    match settings:
        case ActionSettings():
            return ActionTarget(settings, clock)
        case KubernetesSettings():
            return Kubernetes(settings)
        case MailSettings():
            return Mail(settings)
    assert isinstance(settings, WebhookSettings)
    return Webhook(settings)


async def attempt(target: Target, pending: Pending, now: float) -> Outcome:
    """Send an alert once. One that cannot be formatted is refused, and so blocks no other."""
    try:
        return await target.send(pending, now)
    except (PlaceholderError, TemplateError) as error:
        return Outcome(AttemptResult.REFUSED, str(error))
    except Exception as error:  # Only its type: its text may quote a secret.
        return Outcome(AttemptResult.REFUSED, f"it could not be formatted ({type(error).__name__})")

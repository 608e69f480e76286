"""The [alerts] table, and the table of each kind of target."""

from oopswatch.alerts.settings.action import ActionSettings
from oopswatch.alerts.settings.kubernetes import KubernetesSettings
from oopswatch.alerts.settings.mail import MailSettings
from oopswatch.alerts.settings.target import AlertSettings, Event, TargetSettings
from oopswatch.alerts.settings.webhook import WebhookSettings

__all__ = [
    "ActionSettings",
    "AlertSettings",
    "Event",
    "KubernetesSettings",
    "MailSettings",
    "TargetSettings",
    "WebhookSettings",
]

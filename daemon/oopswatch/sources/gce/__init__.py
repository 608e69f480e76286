"""`gce:`, the serial ports of Compute Engine instances, polled through Google's API."""

from oopswatch.sources.gce.settings import GceSettings
from oopswatch.sources.gce.source import GceSource

__all__ = ["GceSettings", "GceSource"]

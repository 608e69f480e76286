"""`gce:`, the serial ports of Compute Engine instances, polled through Google's API."""

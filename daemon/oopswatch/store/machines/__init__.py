"""Machines: which one a console shows, its boots, and its faults."""

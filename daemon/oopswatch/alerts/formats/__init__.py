"""Payload formats, one file each. A format is a function from an alert and its id to JSON."""

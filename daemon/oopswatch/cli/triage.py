"""Moved."""

from oopswatch.cli.store.triage import mute, reopen, resolve, unmute

__all__ = ["mute", "reopen", "resolve", "unmute"]

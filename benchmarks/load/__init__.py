"""Measures the installed daemon from outside. See docs/performance.md."""

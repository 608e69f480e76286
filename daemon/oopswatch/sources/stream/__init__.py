"""Consoles whose bytes come once."""

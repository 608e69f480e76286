"""Storing a crash: which bug it belongs to, and what it counts towards."""

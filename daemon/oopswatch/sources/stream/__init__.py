"""Consoles that can be read only once: sockets, serial ports, pipes and commands."""

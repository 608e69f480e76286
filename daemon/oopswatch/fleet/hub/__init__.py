"""A hub: a daemon that stores what the edges publish, and alerts for the whole fleet."""

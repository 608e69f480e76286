"""The tables that only a hub uses."""

"""The daemon's HTTP listener: the triage pages, the JSON API, metrics and health."""

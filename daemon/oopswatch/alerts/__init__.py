"""Telling people: which alerts a crash raises, what they say, and getting them delivered."""

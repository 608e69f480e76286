"""Which alerts a crash raises, what they say, and their delivery to webhooks, actions and mail."""

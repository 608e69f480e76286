"""The outbox, and the other tables that alerts keep their state in."""

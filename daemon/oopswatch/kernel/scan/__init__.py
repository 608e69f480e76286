"""Stage 1, bytes to lines: find the few places in a stream that are worth reading."""

"""What the parser emits: immutable values that need no further reading."""

"""Stage 4, assignments to crashes: say what one report at a time means."""

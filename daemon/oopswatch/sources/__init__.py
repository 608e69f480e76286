"""Where console bytes come from. `base` says what a source is, and `kinds` lists them."""

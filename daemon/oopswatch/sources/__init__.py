"""Where console bytes come from. `base` defines a source, and `registry` lists the kinds."""

"""Which crashes are one bug. There is no I/O here: known bugs are in an `Index`."""

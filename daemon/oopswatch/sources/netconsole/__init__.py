"""`netconsole:`, a UDP port to which kernels send their consoles."""

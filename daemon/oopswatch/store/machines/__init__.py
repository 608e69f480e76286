"""Machines: which one a console shows, its boots, and the kernels that it ran."""

"""Machine faults: what is wrong with one device of one machine, and not with the code.

A title leaves out the device, so that one kind of fault is one bug on every machine. A fault is a
notice only if it is known to be harmless, and `hardware_fault` only if the hardware reported it.
"""

from oopswatch.kernel.linux.faults import buses, disks, filesystems, gpus, hardware, network

_PARTS = (hardware, buses, filesystems, disks, network, gpus)

HEADERS = tuple(header for part in _PARTS for header in part.HEADERS)
PATTERNS = tuple(part.PATTERNS for part in _PARTS)
VARIANTS = (*hardware.VARIANTS, *filesystems.VARIANTS, *disks.VARIANTS, *network.VARIANTS)

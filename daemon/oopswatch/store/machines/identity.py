"""Which machine a crash or a boot is of. Alerts, actions, counts and the hub all go by this."""

import ipaddress
import re
from functools import lru_cache

_STOCK_NAME = re.compile(
    r"(localhost\d*|\(none\)|none|unknown|linux|syzkaller|buildroot|openwrt|raspberrypi|debian"
    r"|ubuntu|fedora|centos|archlinux|archiso|alpine|gentoo|nixos|kali|localhost-live|virtme(-ng)?"
    r"|qemu(x86|x86-64|arm|arm64|mips|ppc|riscv64)?)(\.localdomain\d*|\.local|\.lan)?",
    re.IGNORECASE,
)
"""What installers and images call every machine until somebody names it."""


@lru_cache(maxsize=4096)
def machine_of(
    named: str | None, host: str | None, console: str | None, edge: str | None = None
) -> str:
    """A machine's one name.

    `named` is what the console's settings or source call it, and `host` what its text does. On a
    hub, `console` starts with the name of its `edge`.

    A real name holds across a fleet. An address or a stock name holds only within its console,
    or within its edge if it was given to join consoles, as `kmsg:` and `pstore:` do.
    """
    name = named or host or ""
    is_address = _is_address(name)
    if name and not is_address and not _STOCK_NAME.fullmatch(name):
        return name
    if named and not (is_address and named == host):
        return f"{edge}:{named}" if edge else named
    console = console or ""
    return (
        console if console.endswith((f":{name}", f"/{name}")) or not name else f"{console}/{name}"
    )


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True

"""Which host names tell one machine from another."""

import ipaddress
import re

_STOCK_NAME = re.compile(
    r"(localhost\d*|\(none\)|none|unknown|linux|syzkaller|buildroot|openwrt|raspberrypi|debian"
    r"|ubuntu|fedora|centos|archlinux|archiso|alpine|gentoo|nixos|kali|localhost-live|virtme(-ng)?"
    r"|qemu(x86|x86-64|arm|arm64|mips|ppc|riscv64)?)(\.localdomain\d*|\.local|\.lan)?",
    re.IGNORECASE,
)


def is_stock_name(name: str) -> bool:
    """Whether installers and images call every machine this until somebody names it."""
    return bool(_STOCK_NAME.fullmatch(name))


def is_address(name: str) -> bool:
    """Whether it is an IP address."""
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True

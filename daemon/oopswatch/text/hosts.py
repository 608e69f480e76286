"""Host names and the URLs of servers."""

import ipaddress
import re
from urllib.parse import SplitResult, urlsplit

LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")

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


def is_http_url(text: str) -> bool:
    """Whether the text is one http:// or https:// URL with a host."""
    url = server_url(text)
    return url is not None and url.scheme in ("http", "https") and len(text.split()) == 1


def server_url(text: str) -> SplitResult | None:
    """The parts of a URL that has a host and no impossible port. An error would quote the URL."""
    try:
        url = urlsplit(text)
        return url if url.hostname and url.port != 0 and " " not in url.netloc else None
    except ValueError:
        return None

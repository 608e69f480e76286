"""Whose build a kernel is: where its bugs are reported, and which package has its symbols."""

import re
from typing import NamedTuple

from oopswatch.kernel.events.crash import Crash


class Distribution(NamedTuple):
    """A builder of kernels."""

    name: str
    tracker: str
    """Where it takes reports."""
    debug_package: str | None


_RPM = "kernel-debuginfo-{release}"

_BY_RELEASE = {
    r".*-pve$": Distribution("Proxmox", "bugzilla.proxmox.com", None),
    # Six digits after the version mark the builds of unchanged mainline.
    r"[\d.]+-\d{1,4}-(?:generic|lowlatency|aws|azure|gcp|gke|kvm|oracle|oem|raspi|nvidia)": (
        Distribution("Ubuntu", "ubuntu-bug linux", "linux-image-{release}-dbgsym")
    ),
    r"[\d.]+(?:-\d{1,3}|(?:-0\.|\+)(?:deb|bpo)[\w.+]*)-(?:cloud-|rt-)?"
    r"(?:amd64|arm64|armmp|686|powerpc|riscv64|s390x|loong64)": (
        Distribution("Debian", "reportbug kernel", "linux-image-{release}-dbg")
    ),
    r".*\.el\d+uek": Distribution("Oracle", "its support", "kernel-uek-debuginfo-{release}"),
    r".*\.el\d+": Distribution("Enterprise Linux", "your vendor's support", _RPM),
    r".*\.fc\d+": Distribution("Fedora", "bugzilla.redhat.com", _RPM),
    r".*\.amzn\d+": Distribution("Amazon Linux", "AWS Support", _RPM),
    r"[\d.]+-[\w.]+-(?P<flavour>default|kvmsmall|64kb)$": (
        Distribution("SUSE", "bugzilla.suse.com", "kernel-{flavour}-debuginfo")
    ),
    r"[\d.]+-arch\d": Distribution("Arch Linux", "gitlab.archlinux.org", "linux-headers"),
    r"[\d.]+-android\d": Distribution("Android", "the device's maker", None),
}


def distribution_of(crash: Crash) -> Distribution | None:
    """The distribution that built the crashed kernel, going by its release."""
    for pattern, distribution in _BY_RELEASE.items():
        if found := re.match(pattern, crash.kernel or ""):
            package = distribution.debug_package
            package = package and package.format(release=crash.kernel, **found.groupdict())
            return distribution._replace(debug_package=package)
    return None

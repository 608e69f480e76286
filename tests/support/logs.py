"""Real console captures, labelled by the kernel's own caller ids (see tests/data/README.md)."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
DATA = ROOT / "tests" / "data"

GPF_LOG = DATA / "lab-chatter" / "smp-00-gpf+chatter.log"
"""One general protection fault, while other CPUs print ordinary messages."""
GPF_TITLE = "general protection fault in vport_get_caps"
WARNING_LOG = DATA / "lab-chatter" / "smp-04-warn+chatter.log"
"""One WARNING, likewise."""


def lab_logs(pattern="lab-*/*.log"):
    """The captures that match, in a stable order."""
    return sorted(DATA.glob(pattern))

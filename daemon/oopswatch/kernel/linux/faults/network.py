"""Network cards that hang, lose their firmware or leave the bus."""

from dataclasses import replace

from oopswatch.kernel.events.crash import Severity
from oopswatch.kernel.linux import shapes
from oopswatch.kernel.linux.faults.header import DEVICE, PCI_DEVICE, fault
from oopswatch.kernel.linux.grammar import many
from oopswatch.kernel.linux.schema import Blame, Family, Header, Patterns, Variant
from oopswatch.kernel.linux.shapes import Shape

_RING_STATE = Shape("TX_RING_STATE")

PATTERNS: Patterns = {
    _RING_STATE: {
        r"(?:T[Dx]|next_to_|time_stamp|jiffies|desc\.|(?:MAC|PHY|PCI) )[\w .,-]{0,30}<[0-9a-f]+>": (
            "TDH                  <22>"
        ),
        r"(?:tx_)?buffer_info\[next_to_clean\]": "buffer_info[next_to_clean]:",
    },
}

_HANG = Family(name="transmit hang", grammar=many(_RING_STATE, shapes.INDENTED))

# netdev_err() adds the interface to what dev_err() prints. Some drivers then add their function.
_ADDRESS = r"(?:[0-9a-f]{4,5}:[0-9a-f:.]{7}|[0-9a-f]{4,16}\.\w{1,20}|\d\d?-[\d.:]{1,20}|virtio\d+)"
_ORIGIN = r": (?:\w+:\d+:\(pid \d+\): )?"
_INTERFACE = rf"(?P<driver>[\w-]+) {_ADDRESS}(?::? {DEVICE})?{_ORIGIN}"
_CARD = rf"(?P<driver>[\w-]+) (?P<device>{_ADDRESS})(?: \S+?)?{_ORIGIN}"

_TIMED_OUT = "NETDEV WATCHDOG: {driver} transmit queue timed out"
_FIRMWARE_STOPPED = "network card's firmware stopped"
_SENT_NOTHING = "{device} sent nothing for too long. Suspect the card, its firmware or its driver."


def _hang(title: str, pattern: str, trigger: str | tuple[str, ...], example: str) -> Header:
    return fault(
        "tx-timeout",
        "warning",
        title,
        pattern=pattern,
        trigger=trigger,
        example=example,
        explanation=_SENT_NOTHING,
        family=_HANG,
        details=(rf"{_ADDRESS} {DEVICE}: ", PCI_DEVICE),
    )


def _card(
    severity: Severity, what: str, messages: str, trigger: tuple[str, ...], example: str
) -> Header:
    outcome = "It is out of use." if severity == "error" else "Its driver is trying to reset it."
    return fault(
        "network-error",
        severity,
        f"{{driver}}: {what}",
        pattern=f"{_CARD}(?:{messages})",
        trigger=trigger,
        example=example,
        explanation=f"The card {{device}} stopped working. {outcome}",
    )


def _firmware(pattern: str, trigger: str, example: str) -> Header:
    """For the drivers that do not start their lines with the card's address."""
    header = _card("warning", _FIRMWARE_STOPPED, "", (trigger,), example)
    return replace(header, pattern=pattern)


HEADERS = (
    _hang(
        _TIMED_OUT,
        rf"(?:(?P<driver>[\w-]+) \S+ )?{DEVICE}: NETDEV WATCHDOG: CPU: (?P<cpu>\d{{1,9}}): ",
        "WATCHDOG:",
        "igb 0000:3b:00.0 eno1: NETDEV WATCHDOG: CPU: 3: transmit queue 0 timed out 5064 ms",
    ),
    # Most drivers speak up only after the watchdog. These have checks of their own.
    _hang(
        "{driver}: transmit queue hung",
        _INTERFACE + r"(?:Detected (?:Tx|Hardware) Unit Hang|tx hang|TX timeout (?:detected|on q))",
        ("Unit Hang", "tx hang", "TX timeout "),
        "e1000e 0000:00:1f.6 eno1: Detected Hardware Unit Hang:",
    ),
    _card(
        "error",
        "network card lost",
        "PCIe link lost|Adapter removed|(?:Adapter|health) recovery failed"
        "|Recovery (?:has )?failed. Power cycle|tx_timeout recovery unsuccessful"
        "|encountered fatal error, adapter stopped|Unrecoverable (?:HW|platform) error"
        "|.{0,60}Unload and reload the driver",
        (
            *("PCIe link lost", "Adapter removed", "ecovery failed", "Power cycle"),
            *("ry unsuccessful", "adapter stopped", "Unrecoverable ", "Unload and rel"),
        ),
        "igc 0000:0b:00.0 eno1: PCIe link lost, device now detached",
    ),
    _card(
        "warning",
        _FIRMWARE_STOPPED,
        r"F(?:irmware|W) not responding|Detected firmware fatal|Fatal error \d+ detected"
        "|device's health compromised|Internal error detected|Keep alive watchdog timeout"
        "|Microcode SW error|firmware crashed",
        (
            *(" not responding", "irmware fatal", "Fatal error ", "health compr"),
            *("Internal error", "Keep alive w", "SW error", "irmware crashed"),
        ),
        "mlx5_core 0000:3b:00.0: poll_health:833:(pid 0): device's health compromised",
    ),
    _firmware(
        r"(?P<driver>bnx2x): \[\w+:\d+\((?P<device>[^)]{1,20})\)\](?:MC assert|FW assert)",
        " assert!",
        "bnx2x: [bnx2x_attn_int_deasserted3:4357(eno1)]MC assert!",
    ),
    _firmware(
        r"(?:ieee80211 )?(?P<device>phy\d+|brcmfmac): (?P<driver>brcmf)_fw_crashed: ",
        "_fw_crashed",
        "ieee80211 phy0: brcmf_fw_crashed: Firmware has halted or crashed",
    ),
)

VARIANTS = (
    # Linux 6.1 raises a WARN where 6.12 prints one line.
    Variant(
        of="warning",
        when=r" dev_watchdog\b",
        kind="tx-timeout",
        severity="warning",
        title=_TIMED_OUT,
        blame=Blame.NOBODY,
        explanation=_SENT_NOTHING,
        details=(rf"NETDEV WATCHDOG: {DEVICE} \((?P<driver>[\w-]*)\)",),
        per_machine=True,
    ),
)

"""UTF-16, as PowerShell and Notepad save logs, narrowed so that the scan can read it."""

from typing import Literal

Encoding = Literal["unknown", "bytes", "utf-16-le", "utf-16-be"]

_BYTE_ORDER_MARKS: dict[bytes, Encoding] = {b"\xff\xfe": "utf-16-le", b"\xfe\xff": "utf-16-be"}
_NARROW = {0xFEFF: 0, 0xA0: ord(" ")}
_UNKNOWN = ord("?")


class Utf16Decoder:
    """Makes one byte of each UTF-16 code unit, so that positions map back to offsets exactly.

    Kernels print ASCII; anything else in a UTF-16 stream becomes `?`. Other streams pass through.
    """

    def __init__(self, encoding: Encoding) -> None:
        self.encoding = encoding
        self._held = b""

    @property
    def width(self) -> int:
        """Bytes of the stream for each byte that `decode` returns."""
        return 2 if self.encoding.startswith("utf-16") else 1

    def decode(self, data: bytes) -> bytes:
        """The next bytes, less any half of a code unit at their end."""
        if self.encoding == "bytes":
            return data
        data = self._held + data
        whole = len(data) - len(data) % 2
        if self.encoding == "unknown" and whole:
            self.encoding = _BYTE_ORDER_MARKS.get(data[:2], "bytes")
            if self.encoding == "bytes":
                return data
        self._held = data[whole:]
        low, high = data[0:whole:2], data[1:whole:2]
        if self.encoding == "utf-16-be":
            low, high = high, low
        if low.isascii() and not high.strip(b"\0"):
            return low
        units = (h << 8 | lo for h, lo in zip(high, low, strict=True))
        return bytes(unit if unit < 0x80 else _NARROW.get(unit, _UNKNOWN) for unit in units)

"""One message of the kernel, out of whatever wrapped it."""

from collections.abc import Mapping
from types import MappingProxyType

from msgspec import Struct
from msgspec.structs import replace

from oopswatch.kernel.events.crash import Frame
from oopswatch.kernel.linux.schema import Header
from oopswatch.kernel.linux.shapes import Shape


class Details(Struct, frozen=True, gc=False):
    """The values that only a few lines hold."""

    symbol: Frame | None = None
    """The code location that a header, or a line such as `RIP:`, names."""
    callee: Frame | None = None
    """The function that a frame in arm's "callee from caller" form returns from."""
    pid: str | None = None
    byte_count: int = 0
    """How many bytes of code it holds, if it is a piece of a `Code:` line."""
    is_trap: bool | None = None
    """Whether a `Code:` line marks the instruction of WARN and BUG. None if it cannot tell."""
    values: Mapping[str, str] = MappingProxyType({})
    """The named groups of its header's pattern, or of its shape's `values`."""
    is_repaired: bool = False
    """Whether the line was damaged, and was read as the kernel must have printed it."""


NO_DETAILS = Details()

Content = tuple[str, Shape, Header | None, Frame | None, str | None, Details]
"""The fields of a token from `text` on. They depend on the text alone, so they can be cached."""


class Token(Struct, frozen=True, gc=False):
    """A message, where it stood, and what it holds."""

    raw: str
    """The whole line as it was read."""
    number: int
    line_offset: int
    offset: int
    """Its own position in the stream: that of its line, unless it follows another on the line."""
    end: int
    """Where its line ends."""
    wrapper: str
    """What stood before the text, apart from the kernel's own timestamp and caller id."""
    uptime_s: float | None
    caller: str | None
    """`T123` for a task, `C2` for a CPU in interrupt context, `XEN` for the hypervisor."""
    host: str | None
    boot_id: str | None
    is_inferred: bool
    """Whether its prefix was guessed. A header behind such a prefix may be a mere quotation."""
    folded: tuple["Token", ...]
    """The further lines that a mail program folded this one into."""
    text: str
    """The kernel's own words."""
    shape: Shape
    header: Header | None
    frame: Frame | None
    function: str | None
    """The function of its frame or symbol, without a compiler's suffix."""
    details: Details

    @property
    def is_bare(self) -> bool:
        """Whether nothing stood before the text."""
        return self.uptime_s is None and self.caller is None and not self.wrapper

    def with_content(self, content: Content) -> "Token":
        """The same line, read as other text."""
        text, shape, header, frame, function, details = content
        return replace(
            self,
            text=text,
            shape=shape,
            header=header,
            frame=frame,
            function=function,
            details=details,
        )

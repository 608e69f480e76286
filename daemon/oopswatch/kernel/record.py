"""One line of kernel text, out of whatever wrapped it."""

from dataclasses import dataclass

from oopswatch.kernel.crash import Frame
from oopswatch.kernel.kinds import Header
from oopswatch.kernel.shapes import Shape


@dataclass(slots=True)
class Record:
    """Filled in step by step, and so not frozen, which would also cost 2 µs."""

    raw: str
    number: int
    position: int
    end: int
    text: str
    """The kernel's own words."""
    wrapper: str = ""
    """What stood before them, apart from the kernel's own timestamp and caller id."""
    uptime_s: float | None = None
    caller: str | None = None
    """`T123` for a task, `C2` for a CPU in interrupt context."""
    host: str | None = None
    boot_id: str | None = None
    shape: Shape = Shape.CHATTER
    frame: Frame | None = None
    header: Header | None = None
    inferred: bool = False
    """True if its prefix was guessed: a header behind one may be a mere quotation."""
    may_be_stump: bool = False
    """True while that guess rests on one line: it may be the remains of a line that was cut off."""
    is_echo: bool = False
    """True for registers that the episode has shown before. Set by the episode."""
    latest_crash: int = -1
    """The index of the record that began the episode's latest crash. Set by the episode."""
    folded: tuple["Record", ...] = ()
    """The further lines that a mail program folded this one into."""

    @property
    def is_bare(self) -> bool:
        """Whether nothing stood before the text."""
        return self.uptime_s is None and self.caller is None and not self.wrapper

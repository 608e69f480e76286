"""Drop the second copy of each line, where two consoles write to one port."""

from oopswatch.kernel.lex.token import Token
from oopswatch.kernel.limits import MAX_UNPAIRED_LINES


class CopyFilter:
    """Pairs each line with its copy, for as long as the log shows copies.

    Frames, zeros and headings do recur, and a coarse clock can give them one timestamp. So only a
    line that a kernel never prints twice in a row shows that the copies have begun.
    """

    def __init__(self) -> None:
        self.previous: Token | None = None
        self._unpaired: list[tuple[float | None, str | None, str]] | None = None
        """None while lines come once."""

    @property
    def is_pairing(self) -> bool:
        """Whether lines come twice."""
        return self._unpaired is not None

    def is_copy(self, token: Token) -> bool:
        """Take the next token, and tell whether it is a copy."""
        previous, self.previous = self.previous, token
        unpaired = self._unpaired
        if unpaired is None:
            if not previous or previous.text != token.text or _key(previous) != _key(token):
                return False
            is_timed_header = token.uptime_s is not None and token.header is not None
            if is_timed_header or token.details.pid:
                self._unpaired = []
            return self._unpaired is not None
        if (key := _key(token)) in unpaired:
            del unpaired[: unpaired.index(key) + 1]
            return True
        unpaired.append(key)
        if len(unpaired) > MAX_UNPAIRED_LINES:
            self._unpaired = None
        return False


def _key(token: Token) -> tuple[float | None, str | None, str]:
    return token.uptime_s, token.caller or token.host, token.text

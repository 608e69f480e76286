"""Put the parts of a pstore dump back in the order in which the kernel printed them."""

from oopswatch.kernel.lex.token import Token
from oopswatch.kernel.limits import MAX_EPISODE_LINES
from oopswatch.kernel.linux import shapes
from oopswatch.kernel.linux.regex import lazy_regex

_PART = lazy_regex(r"(\w+#\d+) Part(\d+)")
_PSTORE_FILE = lazy_regex(r"(?:==> )?\S*dmesg-\S+")


class PstoreSorter:
    """Puts the parts of a pstore dump in order, and drops what two dumps both hold.

    Part 1 is the newest text, and a panic's dump repeats most of the oops's before it.
    """

    def __init__(self) -> None:
        self.parts: list[tuple[str, int, list[Token]]] = []
        self._size = 0

    def push(self, token: Token) -> list[Token]:
        """Take a token; the parts are released once a line comes that is not of one."""
        if token.shape is shapes.PSTORE_PART and (found := _PART.search(token.text)):
            self.parts.append((found[1], int(found[2][:9]), []))
        elif not self.parts:
            return [token]
        elif token.wrapper.startswith("<") or token.uptime_s is not None:
            self.parts[-1][2].append(token)
        elif token.text.strip() and not _PSTORE_FILE.match(token.text):
            return [*self.flush(), token]
        self._size += 1
        return self.flush() if self._size >= MAX_EPISODE_LINES else []

    def flush(self) -> list[Token]:
        """Release what is held, oldest first."""
        dumps: dict[str, list[Token]] = {}
        for name, _, tokens in sorted(self.parts, key=lambda part: -part[1]):
            dumps.setdefault(name, []).extend(tokens)
        self.parts, self._size = [], 0
        seen: set[tuple[float | None, str]] = set()
        kept = []
        for tokens in sorted(dumps.values(), key=len, reverse=True):
            kept.append([each for each in tokens if (each.uptime_s, each.text) not in seen])
            seen.update((each.uptime_s, each.text) for each in tokens)
        kept.sort(key=lambda tokens: (tokens and tokens[0].uptime_s) or 0.0)
        return [token for tokens in kept for token in tokens]

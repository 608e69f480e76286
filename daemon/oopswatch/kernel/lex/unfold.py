"""Join the lines that a mail program or an editor folded."""

import re

from oopswatch.kernel.lex.classify import Classifier
from oopswatch.kernel.lex.token import Token
from oopswatch.kernel.limits import MAX_LINE_BYTES

_FOLD_COLUMNS = range(68, 121)
"""Where mail programs and editors fold."""

_REPORT_FRAGMENT = re.compile(
    r".{0,80}\+0x[0-9a-f]+/0x|0x[0-9a-f]{8}|(?:\w{2,8}: ?)?[0-9a-f]{16}\b"
    r"|(?:<?[0-9a-f]{2}>? ){3}|\[\w+[] ]|(?:\d+ )?seconds\."
    r"|\S+\.[chS]:\d|\d+\.\d+\.\d\S* #|#\d|\[#\d|(?:Not t|T)ainted"
)
_LONG_HEADERS = (
    *("INFO: ", "PANIC", "Unable to ", "general protection ", "watchdog: ", "rcu: ", "Kernel "),
    *("mce: ", "UBSAN: ", "rust_kernel: "),
)


class Unfolder:
    """Joins a line that lost its prefix to the one it was folded from.

    That takes one line of look-ahead, so the latest line is held until the next or a `flush`.
    """

    def __init__(self, classifier: Classifier) -> None:
        self.held: Token | None = None
        self._classifier = classifier
        self._folding = False
        self._held_may_be_stump = False

    def push(self, token: Token, is_prefix_unproven: bool) -> Token | None:
        """Take a token, and release the one before it unless this one continues it.

        A prefix that was inferred from one line only may be the stump of a line that was cut off.
        """
        held = self.held
        if token.uptime_s is None and held and _has_prefix(held) and not _has_prefix(token):
            token = token._replace(host=held.host) if held.host else token
            if self._continues(held, token):
                self._folding = True
                self.held = self._join(held, token)
                return None
        self.held, self._held_may_be_stump = token, is_prefix_unproven and token.is_inferred
        return held

    def flush(self) -> Token | None:
        """Release the held token."""
        held, self.held = self.held, None
        return held

    def _continues(self, held: Token, token: Token) -> bool:
        last = (held.folded[-1] if held.folded else held).raw
        if not token.text or token.text[0] in " \t" or len(held.text) > MAX_LINE_BYTES:
            return False
        if len(last) >= _FOLD_COLUMNS.stop or token.shape.is_never_folded:
            return False
        if self._held_may_be_stump and held.uptime_s is None:
            return False
        next_word = token.text.partition(" ")[0]
        had_to_fold = len(last) + 1 + len(next_word) >= _FOLD_COLUMNS.start
        return self._folding or (had_to_fold and self._proves_a_fold(held, token))

    def _proves_a_fold(self, held: Token, token: Token) -> bool:
        """On a serial console a line without the prefix is user space's, so more is needed."""
        if _REPORT_FRAGMENT.match(token.text) or "kernel:" in held.wrapper:
            return True
        if held.header and not token.header and held.raw.endswith(" "):
            return True
        joined = self._classifier.match_header(f"{held.text} {token.text}")
        return joined is not None and joined is not held.header and not token.header

    def _join(self, first: Token, rest: Token) -> Token:
        space = "" if first.text.endswith((" ", "_")) else " "
        joined = first.with_content(self._classifier.classify(first.text + space + rest.text))
        return joined._replace(end=rest.end, folded=(*first.folded, rest))


def may_be_folded_header(token: Token) -> bool:
    """Whether a line that is no header could become one when the next is joined to it."""
    return _has_prefix(token) and token.text.startswith(_LONG_HEADERS)


def _has_prefix(token: Token) -> bool:
    return token.uptime_s is not None or bool(token.caller or token.wrapper.strip("> "))

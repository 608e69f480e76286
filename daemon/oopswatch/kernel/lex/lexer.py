"""From a line to its tokens: unwrap, classify, unfold, repair, drop copies, sort pstore.

Most lines are ordinary: a plain timestamp just after the last, and a text of a known shape, or
chatter after chatter. No filter can change those, so they pass none.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from oopswatch.kernel.lex.classify import Classifier, unclassified
from oopswatch.kernel.lex.doubled import CopyFilter
from oopswatch.kernel.lex.infer_prefix import PrefixLearner
from oopswatch.kernel.lex.pstore import PstoreSorter
from oopswatch.kernel.lex.repair import Repairer
from oopswatch.kernel.lex.token import Token
from oopswatch.kernel.lex.unfold import TERMINAL_COLUMNS, Unfolder, may_be_folded
from oopswatch.kernel.lex.unwrap import (
    ANY_WRAPPER,
    PLAIN_STAMP,
    ConsoleMessage,
    split_messages,
    unwrap,
)
from oopswatch.kernel.limits import MAX_PAUSE_S
from oopswatch.kernel.linux import shapes
from oopswatch.kernel.scan.scanner import Line


class Lexer:
    """Turns consecutive lines into tokens. The latest is held, in case the next continues it."""

    def __init__(self, classifier: Classifier) -> None:
        self.held: Token | None = None
        """The latest token, if it has not been released."""
        self.reordered_to = 0
        """Where the last line of a pstore dump ends. Reading cannot restart inside one."""
        self._classify = classifier.classify
        self._cached, self._classify_plain = classifier.cache.get, classifier.classify_plain
        self._triggers, self._ordinary = classifier.triggers, classifier.ordinary_shapes
        self._json_fields = classifier.json_fields
        self._learner = PrefixLearner(classifier)
        self._unfolder = Unfolder(classifier, self._learner)
        self._repairer = Repairer(classifier)
        self._copies = CopyFilter()
        self._pstore = PstoreSorter()
        self._is_undisturbed = False
        """Whether no filter is at work, and `held` is an ordinary line that came in its turn."""

    @property
    def is_sorting(self) -> bool:
        """Whether parts of a pstore dump are held."""
        return bool(self._pstore.parts)

    def may_be_folded_header(self, token: Token) -> bool:
        """Whether a line that is no header could be one, if joined to the lines around it."""
        # In reflowed mail, what precedes a timestamp is the end of the message before.
        unread = (
            token.wrapper + token.text if isinstance(token.shape, shapes.Unknown) else token.wrapper
        )
        return bool(unread) and may_be_folded(token) and self._triggers.are_in(unread)

    def push(self, line: Line) -> Sequence[Token]:
        """Take the next line, and return the tokens that are now final."""
        held, token = self.held, self._plain_token(line)
        if not (self._is_undisturbed and held and token and self._is_ordinary(token, held)):
            return self._filter(line, token)
        if len(token.raw) > TERMINAL_COLUMNS:
            self._unfolder.has_wide_lines = True
        self._copies.previous = self._repairer.before = held
        self.held = token
        return (held,)

    def _is_ordinary(self, token: Token, before: Token) -> bool:
        then, now = before.uptime_s, token.uptime_s
        if not (then and now and 0 <= now - then <= MAX_PAUSE_S):
            return False
        if token.shape not in self._ordinary or token.text == before.text:
            return False
        if token.shape is not shapes.CHATTER:
            return before.shape is not shapes.CHATTER
        return (
            before.shape is shapes.CHATTER
            and len(token.raw) - len(token.text) == len(before.raw) - len(before.text)
            and not self._learner.may_find_prefix(token.text)
        )

    def _filter(self, line: Line, plain: Token | None) -> Sequence[Token]:
        held, was_unproven = self.held, self._learner.is_unproven
        tokens = self._tokenize(line, plain)
        first = tokens[0]
        if len(first.raw) > TERMINAL_COLUMNS and first.uptime_s is not None:
            self._unfolder.has_wide_lines = True
        if (
            held
            and (isinstance(first.shape, shapes.Unknown) or first.uptime_s is None)
            and held.uptime_s
        ):
            first = self._repairer.mend_prefix(first, held)
            tokens = (first, *tokens[1:])
        if held and (first.uptime_s is None or first.wrapper or held.host):
            if joined := self._unfolder.join(held, first, was_unproven and held.is_inferred):
                held, tokens = None, self._split(joined, first, line)
            elif held.host and first.is_bare:
                tokens = [replace(token, host=held.host) for token in tokens]
        released: list[Token] = []
        for token in tokens:
            if held and not self._copies.is_copy(held):
                held = self._repairer.mend(held, token)
                if self._pstore.parts or held.shape is shapes.PSTORE_PART:
                    released += self._sort(held)
                else:
                    released.append(held)
            held = token
        self.held, before = held, self._repairer.before
        self._is_undisturbed = (
            plain is not None
            and held is plain
            and before is not None
            and self._is_ordinary(plain, before)
            and not before.details.is_repaired
            and not (self._learner.has_prefix or self._copies.is_pairing or self._pstore.parts)
        )
        return released

    def flush(self) -> Sequence[Token]:
        """Release all that is held."""
        held, self.held = self.held, None
        if held is None or self._copies.is_copy(held):
            return self._pstore.flush()
        return [*self._sort(self._repairer.mend(held, held)), *self._pstore.flush()]

    def tokenize(self, line: Line) -> Sequence[Token]:
        """The tokens of one line by itself: one, or several if it holds several messages."""
        return self._tokenize(line, self._plain_token(line))

    def _plain_token(self, line: Line) -> Token | None:
        """The token of a line that has no wrapper but the console's timestamp and caller id."""
        raw, number, offset, end = line
        if stamp := PLAIN_STAMP.match(raw):
            uptime, caller, text = stamp.groups()
            uptime_s = float(uptime)
        elif ANY_WRAPPER.match(raw):
            return None
        else:
            uptime_s, caller, text = None, None, raw
        if not (content := self._cached(text) or self._classify_plain(text)):
            return None
        text, shape, header, frame, function, details = content
        return Token(
            raw, number, offset, offset, end, "", uptime_s, caller, None, None, False, (),
            text, shape, header, frame, function, details,
        )  # fmt: skip

    def _tokenize(self, line: Line, plain: Token | None) -> Sequence[Token]:
        if plain is None:
            return [self._token(line, message) for message in unwrap(line[0], self._json_fields)]
        is_suspect = (
            isinstance(plain.shape, shapes.Unknown) or plain.header or self._learner.has_prefix
        )
        return (self._learner.apply(plain) if is_suspect else plain,)

    def _token(self, line: Line, message: ConsoleMessage) -> Token:
        raw, number, offset, end = line
        classify = self._classify if message.from_kernel else unclassified
        token = Token(
            raw,
            number,
            offset,
            offset + message.column,
            end,
            message.wrapper,
            message.uptime_s,
            message.caller,
            message.host,
            message.boot_id,
            False,
            (),
            *classify(message.text),
        )
        return self._learner.apply(token) if message.from_kernel else token

    def _split(self, joined: Token, rest: Token, line: Line) -> list[Token]:
        """The token that `line` continues, then those of the messages that begin in `line`."""
        whole = ConsoleMessage(
            joined.text, joined.wrapper, joined.uptime_s, joined.caller, joined.host
        )
        first, *others = split_messages(whole, line[0])
        joined = replace(
            joined.with_content(self._classify(first.text)),
            uptime_s=first.uptime_s,
            caller=first.caller,
            end=rest.end,
            folded=(*joined.folded, rest),
        )
        return [joined, *(self._token(line, message) for message in others)]

    def _sort(self, token: Token) -> list[Token]:
        if self._pstore.parts or token.shape is shapes.PSTORE_PART:
            self.reordered_to = token.end
        return self._pstore.push(token)

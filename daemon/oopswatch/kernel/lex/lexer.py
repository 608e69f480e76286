"""From a line to its tokens: unwrap, classify, unfold, repair, drop copies, sort pstore."""

from collections.abc import Sequence

from oopswatch.kernel.lex.classify import Classifier, unclassified
from oopswatch.kernel.lex.infer_prefix import PrefixLearner
from oopswatch.kernel.lex.pstore import PstoreSorter
from oopswatch.kernel.lex.repair import Repairer
from oopswatch.kernel.lex.repeats import RepeatFilter
from oopswatch.kernel.lex.token import Token
from oopswatch.kernel.lex.unfold import Unfolder, may_be_folded
from oopswatch.kernel.lex.unwrap import ConsoleMessage, split_messages, split_plain, unwrap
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
        self._triggers = classifier.triggers
        self._learner = PrefixLearner(classifier)
        self._unfolder = Unfolder(classifier, self._learner)
        self._repairer = Repairer(classifier)
        self._is_repeat = RepeatFilter().is_repeat
        self._pstore = PstoreSorter()

    @property
    def is_sorting(self) -> bool:
        """Whether parts of a pstore dump are held."""
        return bool(self._pstore.parts)

    def may_be_folded_header(self, token: Token) -> bool:
        """Whether a line that is no header could be one, if joined to the lines around it."""
        # In reflowed mail, what precedes a timestamp is the end of the message before.
        unread = token.wrapper + token.text if token.shape.is_unknown else token.wrapper
        return bool(unread) and may_be_folded(token) and self._triggers.are_in(unread)

    def push(self, line: Line) -> Sequence[Token]:
        """Take the next line, and return the tokens that are now final."""
        held, was_unproven = self.held, self._learner.is_unproven
        tokens = self.tokenize(line)
        first = tokens[0]
        self._unfolder.measure(first)
        if held and (first.shape.is_unknown or first.uptime_s is None) and held.uptime_s:
            first = self._repairer.mend_prefix(first, held)
            tokens = (first, *tokens[1:])
        if held and (first.uptime_s is None or first.wrapper or held.host):
            if joined := self._unfolder.join(held, first, was_unproven and held.is_inferred):
                held, tokens = None, self._split(joined, first, line)
            elif held.host and first.is_bare:
                tokens = [token._replace(host=held.host) for token in tokens]
        released: list[Token] = []
        for token in tokens:
            if held and not self._is_repeat(held):
                held = self._repairer.mend(held, token)
                if self._pstore.parts or held.shape is shapes.PSTORE_PART:
                    released += self._sort(held)
                else:
                    released.append(held)
            held = token
        self.held = held
        return released

    def flush(self) -> Sequence[Token]:
        """Release all that is held."""
        held, self.held = self.held, None
        if held is None or self._is_repeat(held):
            return self._pstore.flush()
        return [*self._sort(self._repairer.mend(held, held)), *self._pstore.flush()]

    def tokenize(self, line: Line) -> Sequence[Token]:
        """The tokens of one line by itself: one, or several if it holds several messages."""
        raw, number, offset, end = line
        if plain := split_plain(raw):
            uptime_s, caller, text = plain
            envelope = (
                raw,
                number,
                offset,
                offset,
                end,
                "",
                uptime_s,
                caller,
                None,
                None,
                False,
                (),
            )
            # Half the cost of calling the class, on the hottest path.
            token = tuple.__new__(Token, envelope + self._classify(text))
            if token.shape.is_unknown or token.header or self._learner.has_prefix:
                token = self._learner.apply(token)
            return (token,)
        return [self._token(line, message) for message in unwrap(raw)]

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
        joined = joined.with_content(self._classify(first.text))._replace(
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

"""The steps from a line to its tokens, in order: unwrap, classify, unfold, sort pstore's parts."""

from collections.abc import Sequence

from oopswatch.kernel.lex.classify import Classifier, unclassified
from oopswatch.kernel.lex.infer_prefix import PrefixLearner
from oopswatch.kernel.lex.pstore import PstoreSorter
from oopswatch.kernel.lex.token import Token
from oopswatch.kernel.lex.unfold import Unfolder
from oopswatch.kernel.lex.unwrap import Message, split_plain, unwrap
from oopswatch.kernel.linux import shapes
from oopswatch.kernel.scan.scanner import Line


class Lexer:
    """Turns consecutive lines into tokens. The latest is held, in case the next continues it."""

    def __init__(self, classifier: Classifier) -> None:
        self._classify = classifier.classify
        self._learner = PrefixLearner(classifier)
        self._unfolder = Unfolder(classifier)
        self._pstore = PstoreSorter()
        self.reordered_to = 0
        """Where the last line of a pstore dump ends. Reading cannot restart inside one."""

    @property
    def held(self) -> Token | None:
        """The latest token, if it has not been released."""
        return self._unfolder.held

    @property
    def is_sorting(self) -> bool:
        """Whether parts of a pstore dump are held."""
        return bool(self._pstore.parts)

    def push(self, line: Line) -> Sequence[Token]:
        """Take the next line, and return the tokens that are now final."""
        released = []
        for token in self.tokenize(line):
            if final := self._unfolder.push(token, self._learner.is_unproven):
                if self._pstore.parts or final.shape is shapes.PSTORE_PART:
                    released += self._sort(final)
                else:
                    released.append(final)
        return released

    def flush(self) -> Sequence[Token]:
        """Release all that is held."""
        held = self._unfolder.flush()
        return [*(self._sort(held) if held else ()), *self._pstore.flush()]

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

    def _token(self, line: Line, message: Message) -> Token:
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

    def _sort(self, token: Token) -> list[Token]:
        if self._pstore.parts or token.shape is shapes.PSTORE_PART:
            self.reordered_to = token.end
        return self._pstore.push(token)

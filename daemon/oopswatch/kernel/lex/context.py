"""Headers that the lines around them show to be none."""

from oopswatch.kernel.lex.classify import unclassified
from oopswatch.kernel.lex.token import Token
from oopswatch.kernel.linux import shapes
from oopswatch.kernel.linux.common import ONE_LINE


def in_context(before: Token | None, header: Token, after: Token) -> Token:
    """The header's token, or the same line as what it really is."""
    if after.shape is shapes.REPLAY or header.text.endswith("printk message **"):
        return header.with_content(unclassified(header.text))
    if not (before and header.header):
        return header
    if (
        header.header.is_catch_all
        and isinstance(before.shape, shapes.Cut)
        and after.shape is shapes.WARN
    ):
        return header.with_content(unclassified(header.text, shapes.HINT))  # The WARN's message.
    is_remark = header.header.family is ONE_LINE and header.header.kind == "warning"
    if is_remark and isinstance(before.shape, shapes.TraceEntry) and not after.header:
        return header.with_content(unclassified(header.text))  # The unwinder's, on that trace.
    return header

"""How far a text is from its original, if a serial line dropped or changed characters."""

from operator import ne

from oopswatch.kernel.events.crash import Frame

_CHARS_PER_NAME_ERROR = 6


def is_damaged(text: str, original: str) -> bool:
    """Whether `text` is `original` with exactly one character dropped or changed."""
    if len(text) == len(original):
        return sum(map(ne, text, original)) == 1
    return len(text) == len(original) - 1 and text in shortenings(original)


def errors_in(text: str, original: str) -> int | None:
    """How many characters `original` has lost or had changed to become `text`, if it can have."""
    lost = len(original) - len(text)
    if lost < 0:
        return None
    if not lost:
        return sum(map(ne, text, original))
    # For each number of characters lost so far, the fewest changes.
    changes = [0] * (lost + 1)
    for at, character in enumerate(text):
        fewest = len(text)
        for gone, count in enumerate(changes):
            if (more := count + (character != original[at + gone])) < fewest:
                fewest = more
            changes[gone] = fewest
    return lost + changes[-1]


def is_misspelt(name: str, original: str) -> bool:
    """Whether damage can have made `name` of `original`, if only by cutting it in two."""
    if name != original and (original.endswith(name) or original.startswith(name)):
        return True
    limit = max(len(original) // _CHARS_PER_NAME_ERROR, 1)
    return len(original) - len(name) <= limit and 0 < (errors_in(name, original) or 0) <= limit


def are_alike(one: str, other: str) -> bool:
    """Whether either name can be a damaged copy of the other."""
    return is_misspelt(one, other) or is_misspelt(other, one)


def is_same_place(one: Frame | None, other: Frame | None) -> bool:
    """Whether two symbols are at one offset, in functions of one size."""
    if not (one and other and one.size):
        return False
    return (one.offset, one.size) == (other.offset, other.size)


def shortenings(text: str) -> list[str]:
    """The text less each of its characters in turn."""
    return [text[:at] + text[at + 1 :] for at in range(len(text))]

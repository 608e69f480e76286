"""What a browser keeps in place of the token: a date, signed with it.

Nothing is stored, so a session outlives a restart, and a new token ends them all.
"""

import hmac

COOKIE = "oopswatch_session"
LIFETIME_S = 30 * 24 * 3600
"""Long enough that the link in an alert seldom leads to the sign-in page."""


def start(token: str, now: float) -> str:
    """The cookie of a new session."""
    return _signed(token, f"{int(now) + LIFETIME_S:012}")


def is_valid(cookie: str, token: str, now: float) -> bool:
    """Whether `start` made this cookie from this token, and not too long ago."""
    expires = cookie.partition(".")[0]
    return cookie.isascii() and same(cookie, _signed(token, expires)) and now < int(expires)


def same(offered: str, secret: str) -> bool:
    """Compare in a time that tells nothing about `secret`."""
    return offered.isascii() and hmac.compare_digest(offered, secret)


def _signed(token: str, expires: str) -> str:
    return f"{expires}.{hmac.new(token.encode(), expires.encode(), 'sha256').hexdigest()}"

"""The tokens, and the sessions of browsers that have sent one."""

import asyncio
import hmac
import secrets
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path

from aiohttp import hdrs, web
from pydantic import SecretStr

from oopswatch.runtime.clock import Clock
from oopswatch.web.inputs import form_of
from oopswatch.web.rendering import redirect, render
from oopswatch.web.settings import WebSettings

SESSION_S = 30 * 24 * 3600
"""Long enough that the link in an alert seldom leads to the sign-in page."""


class Sessions:
    """Signs browsers in and out.

    A session's cookie is `EXPIRY.NONCE.SIGNATURE`, signed with its token. Signing in writes
    nothing, so it works on a full disk. Sessions that were signed out are listed in a file until
    they expire.
    """

    def __init__(self, settings: WebSettings, folder: Path, store_id: str, clock: Clock) -> None:
        self._tokens = [token for token in (settings.token, settings.read_token) if token]
        self._store_id, self._clock = store_id, clock
        # Browsers share cookies between the ports of a host, so each daemon names its own.
        self._cookie_name = f"oopswatch_session_{store_id[:8]}"
        self._path = folder / "signed-out"
        self._signed_out: set[str] = set()
        with suppress(FileNotFoundError):
            self._signed_out.update(self._path.read_text(errors="replace").split())

    def routes(self) -> list[web.RouteDef]:
        """The sign-in page and the two forms."""
        return [
            web.get("/login", _sign_in_page),
            web.post("/login", self._sign_in),
            web.post("/logout", self._sign_out),
        ]

    def token_in(self, request: web.Request) -> SecretStr | None:
        """The token that the request itself carries, as a program's does."""
        scheme, _, offered = request.headers.get(hdrs.AUTHORIZATION, "").partition(" ")
        return self._known(offered) if scheme.lower() == "bearer" else None

    def token_behind(self, request: web.Request) -> SecretStr | None:
        """The token with which the request's session was begun, if that is still valid."""
        cookie = request.cookies.get(self._cookie_name, "")
        session = cookie.rpartition(".")[0]
        if not (cookie.isascii() and self._is_unexpired(session)) or session in self._signed_out:
            return None
        return next((t for t in self._tokens if _same(cookie, self._signed(session, t))), None)

    async def _sign_in(self, request: web.Request) -> web.Response:
        form = await form_of(request)
        back = form.get("back", "")
        if not (token := self._known(form.get("token", "").strip())):
            return await render(request, "login.html", HTTPStatus.FORBIDDEN, back=back, wrong=True)
        session = f"{self._clock.now() + SESSION_S:012.0f}.{secrets.token_hex(8)}"
        response = redirect(request, back)
        response.set_cookie(
            self._cookie_name,
            self._signed(session, token),
            max_age=SESSION_S,
            httponly=True,
            samesite="Lax",  # With Strict, every link in an alert would ask for the token again.
            secure=request.headers.get(hdrs.ORIGIN, "").startswith("https:"),
        )
        return response

    async def _sign_out(self, request: web.Request) -> web.Response:
        if self.token_behind(request):
            session = request.cookies[self._cookie_name].rpartition(".")[0]
            self._signed_out = {session, *filter(self._is_unexpired, self._signed_out)}
            with suppress(OSError):  # On a full disk, it stays signed out until a restart.
                await asyncio.to_thread(self._save, "\n".join(self._signed_out))
        response = redirect(request, "login")
        response.del_cookie(self._cookie_name)
        return response

    def _known(self, offered: str) -> SecretStr | None:
        return next((t for t in self._tokens if _same(offered, t.get_secret_value())), None)

    def _save(self, text: str) -> None:
        draft = self._path.with_suffix(".new")
        draft.write_text(text)
        draft.replace(self._path)

    def _is_unexpired(self, session: str) -> bool:
        return session > f"{self._clock.now():012.0f}"

    def _signed(self, session: str, token: SecretStr) -> str:
        key, message = token.get_secret_value().encode(), f"{self._store_id}.{session}".encode()
        return f"{session}.{hmac.new(key, message, 'sha256').hexdigest()}"


async def _sign_in_page(request: web.Request) -> web.Response:
    return await render(request, "login.html", back="", wrong=False)


def _same(offered: str, secret: str) -> bool:
    """Compare in constant time."""
    return offered.isascii() and hmac.compare_digest(offered, secret)

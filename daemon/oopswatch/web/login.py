"""Signing in and out, for browsers."""

import time
from http import HTTPStatus

from aiohttp import web

from oopswatch.web import session
from oopswatch.web.inputs import form_of
from oopswatch.web.rendering import redirect, render
from oopswatch.web.settings import WebSettings


def routes(settings: WebSettings) -> list[web.RouteDef]:
    """None, unless there is a token."""
    if settings.token is None:
        return []
    token = settings.token.get_secret_value()

    async def ask(request: web.Request) -> web.Response:
        return await render(request, "login.html", back="", refused=False)

    async def sign_in(request: web.Request) -> web.Response:
        form = dict(await form_of(request))
        back = form.get("back", "")
        if not session.same(form.get("token", "").strip(), token):
            response = await render(request, "login.html", back=back, refused=True)
            response.set_status(HTTPStatus.FORBIDDEN)
            return response
        response = redirect(request, back)
        response.set_cookie(
            session.COOKIE,
            session.start(token, time.time()),
            max_age=session.LIFETIME_S,
            httponly=True,
            samesite="Lax",  # With Strict, every link in an alert would ask for the token again.
            secure=request.headers.get("Origin", "").startswith("https:"),
        )
        return response

    async def sign_out(request: web.Request) -> web.Response:
        response = redirect(request, "login")
        response.del_cookie(session.COOKIE)
        return response

    return [web.get("/login", ask), web.post("/login", sign_in), web.post("/logout", sign_out)]

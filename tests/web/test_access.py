"""Host names, cross-site requests, sessions and the content security policy."""

import pytest

from oopswatch.web.sessions import SESSION_S
from tests.support.site import open_site
from tests.support.stores import crash, put

TOKEN = "sixteen-or-more-characters"
PUBLIC = "https://oops.example.org/kernel/"


@pytest.fixture
async def guarded(tmp_path):
    async with open_site(tmp_path, listen="0.0.0.0:9797", token=TOKEN) as site:
        yield site


async def test_only_our_own_names_and_plain_addresses_are_served(tmp_path):
    ours = ["localhost:9797", "LOCALHOST.", "127.0.0.1:1", "[::1]:9797", "oops.example.org"]
    foreign = ["evil.example", "localhost.evil.example", "127.0.0.1.evil.example:9797", "[", ""]
    async with open_site(tmp_path, url=PUBLIC) as site:
        for host in ours + foreign:
            for path in ("/", "/api/v1/bugs"):
                response = await site.client.get(path, headers={"Host": host})
                assert response.status == (200 if host in ours else 403), host
        assert (await site.client.get("/metrics", headers={"Host": "scraped"})).status == 200


@pytest.mark.parametrize(
    ("headers", "is_allowed"),
    [
        ({}, True),
        ({"Sec-Fetch-Site": "same-origin"}, True),
        ({"Origin": "http://localhost:9797"}, True),
        ({"Origin": "https://oops.example.org"}, True),
        ({"Sec-Fetch-Site": "cross-site"}, False),
        ({"Sec-Fetch-Site": "same-site"}, False),
        ({"Origin": "http://localhost:8000"}, False),
        ({"Origin": "null"}, False),
    ],
)
async def test_another_site_changes_nothing(tmp_path, headers, is_allowed):
    headers = {"Host": "localhost:9797", **headers}
    async with open_site(tmp_path, url=PUBLIC) as site:
        bug = (await put(site.store, crash())).bug
        await site.client.post(f"/api/v1/bugs/{bug.id}/resolve", headers=headers)
        await site.client.post("/bugs", data={"bug": bug.id, "action": "mute"}, headers=headers)
        after = (await site.get(f"bugs/{bug.id}"))["bug"]
    assert (after == bug.to_dict()) != is_allowed


async def test_every_route_but_the_open_ones_needs_the_token(guarded):
    served = set()
    for route in guarded.client.app.router.routes():
        path = route.resource.canonical.format(id=0, name=0, list="kernels", decision="reopen")
        if (await guarded.client.request(route.method, path)).status != 401:
            served.add(path)
    assert served == {"/metrics", "/healthz", "/login"}


async def test_the_token_itself_is_good_under_any_name(guarded):
    headers = {"Host": "oopswatch:9797", "Authorization": f"Bearer {TOKEN}"}
    assert (await guarded.client.get("/api/v1/bugs", headers=headers)).status == 200


async def test_a_browser_signs_in_and_out(guarded):
    client = guarded.client
    assert 'name="back" value="consoles?q=a"' in await guarded.text("/consoles?q=a", 401)
    assert (await client.post("/login", data={"token": "wröng"})).status == 403
    response = await client.post("/login", data={"token": TOKEN, "back": "consoles?q=a"})
    assert (response.status, response.url.path_qs) == (200, "/consoles?q=a")
    cookie = response.history[0].headers["Set-Cookie"]
    assert "HttpOnly" in cookie
    assert TOKEN not in cookie
    assert (await client.get("/", headers={"Host": "evil.example"})).status == 403
    await client.post("/logout")
    await guarded.get("bugs", 401)


@pytest.mark.parametrize("back", ["//evil.example", "https://evil.example", "\\evil", "a\r\nB: c"])
async def test_a_form_leads_to_no_other_site(guarded, back):
    form = {"token": TOKEN, "back": back}
    response = await guarded.client.post("/login", data=form, allow_redirects=False)
    location = response.headers["Location"]
    assert location.startswith("./")
    assert not set(location) & set(":\\\r\n")


async def sign_in(site):
    """The name and value of a new session's cookie, which the client does not keep."""
    response = await site.client.post("/login", data={"token": TOKEN}, allow_redirects=False)
    site.client.session.cookie_jar.clear()
    (cookie,) = response.cookies.values()
    return cookie.key, cookie.value


async def admits(site, name, value):
    return (await site.client.get("/", headers={"Cookie": f"{name}={value}"})).status == 200


async def test_a_session_ends_with_its_time_and_cannot_be_altered(guarded):
    name, value = await sign_in(guarded)
    assert await admits(guarded, name, value)
    for altered in ("", ".", f"9{value[1:]}", "é.x"):
        assert not await admits(guarded, name, altered)
    guarded.store.clock.skip(SESSION_S + 1)
    assert not await admits(guarded, name, value)


async def test_sessions_and_sign_outs_outlast_a_restart_but_not_a_new_token(tmp_path):
    async with open_site(tmp_path, token=TOKEN) as site:
        kept, ended = await sign_in(site), await sign_in(site)
        await site.client.post("/logout", headers={"Cookie": "=".join(ended)})
    async with open_site(tmp_path, token=TOKEN) as site:
        assert (await admits(site, *kept), await admits(site, *ended)) == (True, False)
    async with open_site(tmp_path, token="another-token-altogether") as site:
        assert not await admits(site, *kept)


@pytest.mark.parametrize("path", ["/", "/missing", "/api/v1/bugs", "/static/live.js"])
async def test_every_response_has_the_strict_policy(site, path):
    headers = (await site.client.get(path)).headers
    policy = headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none'; script-src 'self';")
    assert "frame-ancestors 'none'" in policy
    assert "unsafe" not in policy
    assert headers["X-Content-Type-Options"] == "nosniff"

"""Several people: a token that may only look, names from a proxy, and who did what."""

import re

import pytest
from pydantic import ValidationError

from oopswatch.web.settings import WebSettings
from tests.support.cli import oopswatch
from tests.support.site import open_site
from tests.support.stores import crash, execute, put

TOKEN, READ_TOKEN = "sixteen-or-more-characters", "this-one-may-only-look"
NAMED = {"X-Forwarded-User": "ann@example.org"}


@pytest.mark.parametrize("signs_in", [False, True])
async def test_the_read_token_sees_everything_and_changes_nothing(tmp_path, signs_in):
    async with open_site(tmp_path, token=TOKEN, read_token=READ_TOKEN) as site:
        bug = (await put(site.store, crash())).bug
        await execute(site.store, "UPDATE outbox SET state = 'refused'")
        if signs_in:
            await site.client.post("/login", data={"token": READ_TOKEN})
        else:
            site.client.session.headers["Authorization"] = f"Bearer {READ_TOKEN}"
        for path in ("/", f"/bugs/{bug.id}", f"/bugs/{bug.id}/crashes", "/deliveries"):
            page = await site.text(path)
            assert "read-only" in page
            assert re.findall(r'method="post" action="[./]*(\w+)', page) == ["logout"]
        posts = [route for route in site.client.app.router.routes() if route.method == "POST"]
        paths = {r.resource.canonical.format(id=1, name=1, decision="mute") for r in posts}
        for path in paths - {"/login", "/logout"}:
            assert (await site.client.post(path)).status == 403, path
        assert (await site.get(f"bugs/{bug.id}"))["bug"] == bug.to_dict()
        await site.client.post("/logout")
        assert (await site.client.get("/")).status == (401 if signs_in else 200)


@pytest.mark.parametrize(
    ("proxy", "who"), [("127.0.0.0/8", "ann@example.org"), ("127.0.0.2", None)]
)
async def test_only_a_configured_proxy_names_the_user(tmp_path, proxy, who):
    async with open_site(tmp_path, proxies=[proxy], user_header="x-forwarded-user") as site:
        bug = (await put(site.store, crash())).bug.id
        await site.client.post("/bugs", data={"bug": bug, "action": "mute"}, headers=NAMED)
        await site.client.post(f"/api/v1/bugs/{bug}/unmute", headers=NAMED)
        history = (await site.get(f"bugs/{bug}/history"))["items"]
        assert [change["who"] for change in history] == [who, who]
        assert ("by <b>ann@example.org</b>" in await site.text(f"/bugs/{bug}")) == bool(who)


async def test_a_proxy_that_adds_the_token_does_not_let_another_site_in(tmp_path):
    async with open_site(tmp_path, token=TOKEN, proxies=["127.0.0.1"], user_header="U") as site:
        bug = (await put(site.store, crash())).bug.id
        for sent_by, status in [("cross-site", 403), ("same-origin", 200)]:
            headers = {"Authorization": f"Bearer {TOKEN}", "Sec-Fetch-Site": sent_by}
            response = await site.client.post(f"/api/v1/bugs/{bug}/mute", headers=headers)
            assert response.status == status


async def test_a_command_signs_with_the_login_name_and_a_replaced_note_is_kept(site, monkeypatch):
    bug = (await put(site.store, crash())).bug.id
    monkeypatch.delenv("SUDO_USER", raising=False)
    for variable, name, note in [("LOGNAME", "bo", "First thought"), ("SUDO_USER", "cy", "")]:
        monkeypatch.setenv(variable, name)
        oopswatch("note", bug, note, "--state", site.store.folder)
    shown = oopswatch("show", bug, "--state", site.store.folder).stdout
    assert re.findall(r"#\d (.*)", shown) == ["cy: Removed the note", "bo: Noted: First thought"]
    assert "replaced: First thought" in shown
    assert re.search("it replaced</summary>.*First thought", await site.text(f"/bugs/{bug}"))


@pytest.mark.parametrize(
    "settings",
    [
        {"read_token": READ_TOKEN},
        {"token": TOKEN, "read_token": TOKEN},
        {"user_header": "X-User"},
        {"proxies": ["127.0.0.1"]},
        {"proxies": ["proxy.example.org"], "user_header": "X-User"},
        {"proxies": ["127.0.0.1"], "user_header": "X User"},
    ],
)
def test_a_setting_that_cannot_take_effect_is_refused(settings):
    with pytest.raises(ValidationError):
        WebSettings(**settings)

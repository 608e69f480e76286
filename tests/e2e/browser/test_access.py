"""Signing in and out, and addresses that are not quite right."""

from playwright.sync_api import expect

from tests.support.daemon import running_daemon
from tests.support.logs import GPF_LOG, GPF_TITLE
from tests.support.waiting import wait_until

TOKEN = "sixteen-or-more-characters"


def sign_in(page, url):
    page.goto(url)
    page.get_by_label("The token").fill(TOKEN)
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Sign out")).to_be_in_viewport()


def test_a_session_is_for_one_daemon_and_ends_at_sign_out(page, tmp_path):
    (config := tmp_path / "oopswatch.toml").write_text(f'[web]\ntoken = "{TOKEN}"\n')
    arguments = (GPF_LOG, "--from-start", "--config", config, "--state")
    with (
        running_daemon(*arguments, tmp_path / "one") as daemon,
        running_daemon(*arguments, tmp_path / "two") as other,
    ):
        (logged,) = wait_until(lambda: daemon.log("new bug"))
        sign_in(page, other.url)
        sign_in(page, f"{daemon.url}/bugs/{logged['bug']}")
        expect(page.locator("h1")).to_have_text(GPF_TITLE)
        cookies = page.context.cookies()
        page.get_by_role("button", name="Sign out").click()
        expect(page.locator("h1")).to_have_text("Sign in")
        page.context.add_cookies(cookies)
        assert page.goto(daemon.url).status == 401
        assert page.goto(other.url).status == 200


def test_near_misses_are_served_and_an_error_page_leads_on(page, lab):
    for path in ("consoles/", "?utm_source=slack"):
        assert page.goto(f"{lab.url}/{path}").status == 200
    page.goto(f"{lab.url}/consoles/tail")
    expect(page.locator("#error")).to_have_text("Console: a value is needed.")
    page.get_by_role("link", name="Consoles").click()
    expect(page.get_by_role("searchbox")).to_be_visible()

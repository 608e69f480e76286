"""The pages of a real daemon, in headless Chromium."""

import json
import shutil
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.daemon import running_daemon
from tests.support.logs import GPF_LOG, GPF_TITLE, ROOT, WARNING_LOG
from tests.support.waiting import DEADLINE_S, wait_until

TOKEN = "sixteen-or-more-characters"
WARNING_TITLE = "WARNING in txq_drain"
PHONE = {"width": 360, "height": 740}

expect.set_options(timeout=DEADLINE_S * 1000)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "install Debian's chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture
def page(browser):
    """A script error, or anything that the content security policy blocks, fails the test."""
    complaints = []
    with browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        page = context.new_page()
        page.on("pageerror", complaints.append)
        page.on("console", lambda told: "Failed to load" in told.text or complaints.append(told))
        yield page
    assert complaints == []


@pytest.fixture
def lab(tmp_path):
    """A daemon that has seen one crash on one console."""
    (log := tmp_path / "vm.log").write_bytes(GPF_LOG.read_bytes())

    def print_on_console(data):
        with log.open("ab") as file:
            file.write(data)

    with running_daemon(log, "--from-start", "--state", tmp_path / "state") as daemon:
        wait_until(lambda: daemon.log("new bug"))
        yield SimpleNamespace(url=daemon.url, print=print_on_console, stop=daemon.stop)


def test_a_new_bug_appears_without_taking_another_bugs_tick(page, lab):
    page.goto(lab.url)
    page.get_by_label(f"Select {GPF_TITLE}").check()
    lab.print(WARNING_LOG.read_bytes())
    titles = page.locator(".title")
    expect(titles).to_have_text([WARNING_TITLE, GPF_TITLE])
    page.get_by_role("button", name="Resolve").click()
    expect(titles).to_have_text([WARNING_TITLE])
    page.get_by_role("link", name="All 2").click()
    page.get_by_role("searchbox").fill("vport")
    expect(titles).to_have_text([GPF_TITLE])
    assert page.url.endswith("?q=vport&state=all")
    lab.stop()
    expect(page.get_by_role("status")).to_have_text("offline")


def test_a_report_is_copied_and_downloaded_clean(page, lab):
    page.goto(lab.url)
    page.get_by_role("link", name=GPF_TITLE).click()
    expect(page.locator("#raw")).to_contain_text("entered promiscuous mode")
    page.get_by_role("button", name="Copy").click()
    copied = wait_until(lambda: page.evaluate("navigator.clipboard.readText()"))
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").first.click()
    assert download.value.path().read_text() == copied
    assert " <TASK>\n" in copied
    assert "promiscuous" not in copied


def test_muting_needs_no_script(browser, lab):
    with browser.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        page.goto(lab.url)
        page.get_by_role("link", name=GPF_TITLE).click()
        page.get_by_text("Mute…").click()
        page.get_by_label("Only on consoles labelled").fill("pool=ci")
        page.keyboard.press("Enter")
        expect(page.locator("#heading")).to_contain_text("Muted on pool=ci until")


def test_the_tail_follows_and_stays_text(page, lab):
    page.goto(f"{lab.url}/consoles")
    page.locator(".title").click()
    lab.print(b"<img src=x onerror=alert(1)> last line\n")
    tail = page.locator("#tail")
    expect(tail).to_contain_text("<img src=x onerror=alert(1)> last line")
    assert tail.evaluate("e => e.scrollHeight - e.scrollTop - e.clientHeight") < 2


def test_a_link_leads_through_signing_in_to_its_page(page, tmp_path):
    (config := tmp_path / "oopswatch.toml").write_text(f'[web]\ntoken = "{TOKEN}"\n')
    with running_daemon(GPF_LOG, "--from-start", "--config", config) as daemon:
        (told,) = wait_until(lambda: daemon.log("new bug"))
        page.goto(f"{daemon.url}/bugs/{told['bug']}")
        page.get_by_label("The token").fill(TOKEN)
        page.keyboard.press("Enter")
        expect(page.get_by_role("heading", level=1)).to_have_text(GPF_TITLE)
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_role("heading", level=1)).to_have_text("Sign in")


def test_the_example_fits_a_phone_in_light_and_dark(page):
    with running_daemon("--config", "examples/demo.toml", cwd=ROOT) as daemon:
        wait_until(lambda: len(daemon.log("new bug")) >= 5)
        busiest = json.loads(daemon.get("/api/v1/bugs?sort=count"))["items"][0]["id"]
        page.set_viewport_size(PHONE)
        for path in ("", f"bugs/{busiest}", "consoles", "consoles/tail?console=lab", "deliveries"):
            page.goto(f"{daemon.url}/{path}")
            assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"], path
        background = "getComputedStyle(document.body).backgroundColor"
        light = page.evaluate(background)
        page.emulate_media(color_scheme="dark")
        assert page.evaluate(background) != light

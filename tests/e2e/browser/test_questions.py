"""What someone on call asks of the page."""

from playwright.sync_api import expect

from tests.e2e.browser.lab import PHONE, fits


def test_a_consoles_bugs_have_its_own_counts_report_and_crashes(page, lab):
    lab.crash("a", console="one")
    lab.crash("a", "a", console="two")
    page.goto(f"{lab.url}/consoles?q={lab.prefix}-one")
    page.locator("#rows").get_by_role("link", name="Bugs").click()
    expect(page.locator("#rows td.number").first).to_have_text("1 of 3")
    page.locator(".title").click()
    expect(page.locator("#latest h2").first).to_contain_text(f"{lab.prefix}-one")
    page.get_by_role("link", name="All crashes").click()
    expect(page.locator("tbody tr")).to_have_count(1)


def test_search_finds_crash_ids_functions_consoles_and_kernels(page, lab):
    lab.crash("b")
    bug = lab.crash("a", console="odd", kernel="6.9.99")
    short_id = lab.get(f"bugs/{bug['id']}")["crash"]["id"][:12]
    for word in (short_id, f"{lab.prefix}-odd", "6.9.99", f"mesh_rx_batch {lab.prefix}_a"):
        page.goto(f"{lab.url}/?q={word}")
        expect(page.locator(".title")).to_have_text([bug["title"]])
    page.goto(f"{lab.url}/crashes/{short_id}")
    expect(page.locator("h1")).to_have_text(bug["title"])


def test_a_crash_leads_to_its_neighbours_and_shows_its_frames(page, lab):
    lab.crash("a", console="one")
    page.goto(lab.crash("a", console="two")["url"])
    expect(page.locator("#kernels")).to_contain_text("first")
    page.locator("#latest h2 a").click()
    page.get_by_role("link", name="Previous crash").click()
    expect(page.locator(".heading")).to_contain_text(f"{lab.prefix}-one")
    expect(page.get_by_role("link", name="Next crash")).to_be_visible()
    expect(page.locator(".stack li").first).to_contain_text(f"{lab.prefix}_a")
    expect(page.locator(".stale").first).to_be_hidden()
    page.locator(".switch input").check()
    expect(page.locator(".stale").first).to_be_visible()


def test_a_report_is_copied_clean_or_the_refusal_is_shown(page, lab):
    page.goto(lab.crash("a")["url"])
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.get_by_role("button", name="Copy").click()
    expect(page.locator("#outcome")).to_contain_text("Copied")
    copied = page.evaluate("navigator.clipboard.readText()")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").first.click()
    assert download.value.path().read_text() == copied
    assert " <TASK>\n" in copied
    assert "promiscuous" not in copied
    page.evaluate("delete Navigator.prototype.clipboard")  # As over plain HTTP.
    page.get_by_role("button", name="Copy").click()
    expect(page.locator("#outcome")).to_contain_text("The text is selected")
    page.get_by_role("link", name="Report upstream").click()
    expect(page.locator("#mail")).to_contain_text("Subject:")


def test_two_kernels_are_compared_from_the_overview(page, lab):
    lab.crash("a", kernel="7.1.0", console="old")
    lab.crash("b", kernel="7.2.0", console="new")
    page.goto(f"{lab.url}/overview")
    page.get_by_label("Old kernel").select_option("7.1.0")
    page.get_by_label("New kernel").select_option("7.2.0")
    page.get_by_role("button", name="Compare").click()
    expect(page.locator("tr", has_text=lab.title("b"))).to_contain_text("only on 7.2.0")


def test_every_page_fits_a_phone_with_long_names_whole(page, lab):
    console = "rack_17_shelf_3_board_0042_of_the_arm64_regression_farm_uart0"
    bug = lab.crash("a", console=console)
    page.set_viewport_size(PHONE)
    lists = ("", "crashes", "overview", "consoles", "deliveries", "import")
    for path in (*lists, f"bugs/{bug['id']}/crashes", f"bugs/{bug['id']}"):
        page.goto(f"{lab.url}/{path}")
        assert fits(page), path
    consoles = page.locator("#consoles")
    assert consoles.evaluate("e => e.scrollWidth <= e.clientWidth")
    assert consoles.bounding_box()["y"] < 1.5 * PHONE["height"]
    expect(consoles.locator("time").first).to_be_visible()
    expect(page.locator("#crashes").get_by_text("6.1.195")).to_be_visible()
    background = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(background)
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(background) != light

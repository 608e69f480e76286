"""An action applies to exactly the bugs that were chosen, says what it did, and can be undone."""

from playwright.sync_api import expect

from tests.e2e.browser.lab import PHONE, decide, poll, warning_in


def tick(page, lab, name):
    return page.get_by_label(f"Select {lab.title(name)}", exact=True)


def test_back_puts_no_tick_on_another_bug(page, lab):
    lab.crash("a", "b", "c")
    page.goto(lab.bugs_url)
    tick(page, lab, "c").check()
    page.get_by_role("link", name=lab.title("a")).click()
    lab.crash("d")
    page.go_back()
    expect(page.locator(".title")).to_have_count(4)
    for name in "abd":
        expect(tick(page, lab, name)).not_to_be_checked()


def test_a_first_tick_moves_nothing_and_the_buttons_stay_in_view(page, lab):
    lab.crash(*(f"n{number}" for number in range(12)))
    page.set_viewport_size(PHONE)
    page.goto(lab.bugs_url)
    first = tick(page, lab, "n11")
    before = first.bounding_box()
    first.check()
    assert first.bounding_box() == before
    tick(page, lab, "n0").check()
    expect(first).not_to_be_in_viewport()
    expect(page.locator("#resolve summary")).to_be_in_viewport()
    expect(page.locator(".toolbar")).to_contain_text("2 selected")


def test_enter_on_a_tick_box_presses_no_button_and_slash_still_searches(page, lab):
    lab.crash("a", "b")
    page.goto(lab.bugs_url)
    page.get_by_label("Select all").check()
    page.keyboard.press("Enter")
    page.keyboard.press("/")
    expect(page.get_by_role("searchbox")).to_be_focused()
    poll(page)
    assert lab.states() == {"a": "open", "b": "open"}


def test_rows_stay_under_the_pointer_and_the_action_is_reported_and_undone(page, lab):
    lab.crash("a", "b")
    page.goto(lab.bugs_url)
    tick(page, lab, "a").check()
    lab.crash("c")
    poll(page)
    expect(page.locator("#status")).to_contain_text("Paused: the list has changed")
    expect(page.locator(".title")).to_have_text([lab.title("b"), lab.title("a")])
    decide(page, "Resolve")
    expect(page.locator("#outcome")).to_contain_text(f"Resolved {lab.title('a')}")
    expect(page.locator(".title")).to_have_text([lab.title("c"), lab.title("b")])
    assert lab.states() == {"a": "resolved", "b": "open", "c": "open"}
    page.get_by_role("button", name="Undo").click()
    expect(page.locator(".title")).to_have_count(3)


def test_a_mute_and_a_resolution_leave_each_other_alone(page, lab):
    page.goto(lab.crash("a")["url"])
    decide(page, "Mute", for_="90m")
    expect(page.locator("#remarks")).to_contain_text("Muted everywhere until")
    decide(page, "Resolve", fixed_in="6.2")
    expect(page.locator("#heading")).to_contain_text("fixed in 6.2")
    decide(page, "Mute", for_="")
    expect(page.locator("#remarks")).to_contain_text("for good")
    assert lab.states() == {"a": "resolved"}
    page.get_by_role("button", name="Reopen").click()
    expect(page.locator("#resolve")).to_be_visible()
    assert lab.states() == {"a": "muted"}


def test_a_bad_mute_is_explained_and_keeps_what_was_typed(page, lab):
    lab.crash("a")
    page.goto(lab.bugs_url)
    tick(page, lab, "a").check()
    decide(page, "Mute", labels="ci")
    expect(page.locator("#outcome")).to_contain_text("expected NAME=VALUE")
    page.get_by_label("Only on consoles labelled").fill("pool=cj")
    page.keyboard.press("Enter")
    expect(page.locator("#outcome")).to_contain_text("No console has pool=cj")
    assert [mute["labels"] for mute in lab.bug("a")["mutes"]] == [{"pool": "cj"}]


def test_a_bug_is_annotated_merged_split_and_deleted(page, lab):
    other, bug = lab.crash("a"), lab.crash("b")
    page.goto(bug["url"])
    decide(page, "Note", text="Seen since <b>Monday</b>")
    expect(page.locator("#remarks")).to_contain_text("Seen since <b>Monday</b>")
    decide(page, "Link", url="https://bugs.example.org/7")
    expect(page.get_by_role("link", name="https://bugs.example.org/7")).to_be_visible()
    decide(page, "Retitle", title="The queue drains twice")
    expect(page.locator("h1")).to_have_text("The queue drains twice")
    decide(page, "Merge", bugs=other["id"])
    expect(page.locator("#heading")).to_contain_text("2 crashes")
    page.goto(other["url"])
    expect(page).to_have_url(bug["url"])
    expect(page.locator("#history li")).to_have_count(4)
    page.locator("#titles li", has_text=lab.title("a")).get_by_text("Split off").click()
    expect(page.locator("#heading")).to_contain_text("1 crash on")
    decide(page, "Delete")
    expect(page).to_have_url(f"{lab.url}/")
    expect(page.locator("#outcome")).to_contain_text("Deleted")
    assert lab.states() == {"a": "open"}


def test_a_log_is_imported_once(page, lab):
    log = {"name": "old.log", "mimeType": "text/plain"}
    log["buffer"] = warning_in(f"{lab.prefix}_a").encode()
    for _ in range(2):
        page.goto(f"{lab.url}/import")
        page.get_by_label("Logs or archives").set_input_files(log)
        page.get_by_role("button", name="Import").click()
        expect(page.locator("#outcome")).to_contain_text("1 log")
    assert lab.bug("a")["count"] == 1


def test_actions_need_no_script(browser, lab):
    with browser.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        page.goto(lab.crash("a")["url"])
        decide(page, "Mute", labels="pool=ci")
        expect(page.locator("#remarks")).to_contain_text("Muted on pool=ci until")
        page.locator("#outcome").get_by_role("button", name="Undo").click()
        expect(page.locator("#remarks")).not_to_contain_text("Muted")
        page.goto(lab.bugs_url)
        tick(page, lab, "a").check()
        page.get_by_role("button", name="Change the ticked bugs").click()
        decide(page, "Resolve")
        expect(page.locator("#outcome")).to_contain_text(f"Resolved {lab.title('a')}")

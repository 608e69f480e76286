"""The page is live or says that it is not, and green means good."""

import os
import time

from playwright.sync_api import expect

from tests.e2e.browser.lab import LONG_NAME, PHONE, fits, poll, warning_in
from tests.support.daemon import running_daemon
from tests.support.logs import GPF_LOG
from tests.support.waiting import wait_until


def open_tail(page, lab):
    wait_until(lambda: lab.get(f"consoles?q={lab.prefix}")["items"])
    page.goto(f"{lab.url}/consoles?q={lab.prefix}")
    page.locator(".title").click()
    return page.locator("#tail")


def test_selected_text_pauses_the_page_openly_and_filters_still_work(page, lab):
    lab.crash("a")
    page.goto(lab.bugs_url)
    page.locator(".title").select_text()
    lab.crash("b")
    poll(page)
    expect(page.locator("#status")).to_contain_text("Paused: text is selected")
    page.get_by_role("button", name="Resume").click()
    expect(page.locator(".title")).to_have_count(2)
    expect(page.locator("#status span")).to_have_text("Live")
    page.locator(".title").first.select_text()
    page.get_by_label("Any severity").select_option("notice")
    expect(page.locator(".title")).to_have_count(0)


def test_the_tail_stays_text_and_pauses_only_when_scrolled_up(page, lab):
    lab.print("chatter\n" * 200)
    tail = open_tail(page, lab)
    page.set_viewport_size({"width": 740, "height": 390})
    lab.print("<img src=x onerror=alert(1)> one\n")
    expect(tail).to_contain_text("<img src=x onerror=alert(1)> one")
    assert tail.evaluate("e => e.scrollHeight - e.scrollTop - e.clientHeight") < 2
    tail.evaluate("e => e.scrollTop = 0")
    expect(page.locator("#status")).to_contain_text("Paused: you have scrolled up")
    lab.print("two\n")
    page.get_by_role("button", name="Resume").click()
    expect(tail).to_contain_text("two")


def test_a_bugs_page_follows_a_report_to_its_end_and_then_the_next_crash(page, lab):
    head, middle, rest = warning_in(f"{lab.prefix}_a").partition("mesh_rx_batch+0x5/0x20 [lab]\n")
    lab.print(head + middle)
    page.goto(wait_until(lab.bugs, poll_s=0.1)[0]["url"])
    expect(page.locator("#latest")).to_contain_text("cut off")
    lab.print(rest)
    expect(page.locator("#report")).to_contain_text("do_syscall_64")
    expect(page.locator("#latest")).not_to_contain_text("cut off")
    page.locator("#report").hover()
    lab.crash("a", console="other")
    poll(page)
    expect(page.locator("#status")).to_contain_text("Paused: there is a newer crash")
    page.get_by_role("button", name="Resume").click()
    expect(page.locator("#latest h2").first).to_contain_text(f"{lab.prefix}-other")


def test_consoles_that_would_miss_a_crash_come_first_and_are_named_in_their_alerts(page, lab):
    page.goto(f"{lab.url}/consoles")
    alarm = page.locator("#sections a", has_text="Consoles").locator(".alarm")
    expect(alarm).to_have_attribute("title", "1 down, 1 silent")
    expect(page.locator(".title").nth(0)).to_have_text("dead-board")
    expect(page.locator(".title").nth(1)).to_have_text("quiet")
    expect(page.locator("#rows")).not_to_contain_text("*.log")
    page.get_by_role("link", name="Silent 1").click()
    expect(page.locator(".title")).to_have_text(["quiet"])
    page.goto(f"{lab.url}/deliveries?target=watcher")
    expect(page.get_by_role("link", name="dead-board")).to_be_visible()


def test_a_console_that_is_gone_keeps_a_page_that_leads_to_its_bugs(page, lab):
    lab.crash("a")
    tail = open_tail(page, lab)
    lab.log().rename(lab.log().with_suffix(".log.1"))
    expect(page.locator("#heading .badge").first).to_have_text("gone")
    expect(tail).to_contain_text("end trace")
    page.get_by_role("link", name="Its bugs").click()
    expect(page.locator(".title")).to_have_text([lab.title("a")])


def test_a_failing_webhook_has_a_badge_a_reason_and_a_retry_button(page, lab):
    lab.statuses["/busy"] = 429
    lab.crash("a", "b", pool="busy")
    page.set_viewport_size(PHONE)
    page.goto(f"{lab.url}/deliveries?target={LONG_NAME}")
    expect(page.locator("#sections a", has_text="Deliveries").locator(".alarm")).to_be_visible()
    expect(page.locator("#rows")).to_contain_text("asked to wait")
    assert fits(page)
    del lab.statuses["/busy"]
    page.get_by_role("button", name="Retry now").click()
    expect(page.locator("#rows .delivered")).to_have_count(2)


def test_an_alert_in_a_refused_digest_is_not_green_and_a_double_click_resends_once(page, lab):
    lab.statuses["/picky"] = 400
    lab.crash("a", "b", "c", pool="storm")
    page.goto(f"{lab.url}/deliveries?target=picky")
    page.get_by_role("link", name="in a digest: refused").first.click()
    expect(page.locator("#rows .refused")).to_have_count(3)
    del lab.statuses["/picky"]
    page.get_by_role("button", name="Resend", exact=True).dblclick()
    expect(page.locator("#outcome")).to_contain_text("Queued the alert again")
    expect(page.locator("#rows .delivered")).to_have_count(3)


def test_a_failed_action_shows_its_status_and_output(page, lab):
    lab.crash("a", pool="dumped")
    page.goto(f"{lab.url}/deliveries?target=dump")
    expect(page.locator("#rows")).to_contain_text("exit status 3")
    row = page.locator("tr", has_text=f"{lab.prefix}_")
    row.get_by_text("Output").click()
    expect(row.get_by_text("no <b>space</b> left")).to_be_visible()
    expect(row.get_by_role("button", name="Run again")).to_be_visible()


def test_filters_agree_with_the_list_after_back_and_gain_new_kinds(page, lab):
    lab.crash("a", "b")
    page.goto(lab.bugs_url)
    page.get_by_role("searchbox").fill(f"{lab.prefix}_a")
    expect(page.locator(".title")).to_have_count(1)
    page.get_by_role("link", name="Consoles").first.click()
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value(f"{lab.prefix}_a")
    expect(page.locator(".title")).to_have_count(1)
    lab.print(GPF_LOG.read_text(), console="other")
    expect(page.locator("[name=kind] [value=gpf]")).to_have_count(1)


def test_keyboard_focus_stays_on_its_console_when_another_appears(page, lab):
    lab.crash("a", console="vm-10")
    page.goto(f"{lab.url}/consoles?q={lab.prefix}")
    page.locator(".title").focus()
    lab.crash("a", console="vm-2")
    poll(page)
    expect(page.locator(".title:focus")).to_contain_text("vm-10")
    page.get_by_role("button", name="Resume").click()
    expect(page.locator(".title")).to_contain_text(["vm-2", "vm-10"])


def test_a_stop_shows_wherever_the_page_is_scrolled_and_a_restart_changes_no_time(page, tmp_path):
    (log := tmp_path / "vm.log").write_bytes(GPF_LOG.read_bytes())
    os.utime(log, (time.time() - 7300,) * 2)
    arguments = (log, "--from-start", "--state", tmp_path / "state")
    with running_daemon(*arguments) as daemon:
        (logged,) = wait_until(lambda: daemon.log("new bug"))
        page.goto(f"{daemon.url}/bugs/{logged['bug']}")
        page.get_by_role("heading", name="Details").scroll_into_view_if_needed()
    poll(page)
    expect(page.get_by_text("Not live since")).to_be_in_viewport()
    assert page.title().startswith("Not live")
    with running_daemon(*arguments, "--listen", daemon.url.removeprefix("http://")):
        expect(page.locator("#status span")).to_have_text("Live")
        page.goto(f"{daemon.url}/consoles")
        expect(page.locator("#rows time")).to_have_text("2 h ago")

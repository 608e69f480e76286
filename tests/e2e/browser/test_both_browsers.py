"""In Chromium and Firefox: only what was chosen changes, and what is shown is true."""

import gzip

from selenium.webdriver import Keys
from selenium.webdriver.support.select import Select

from tests.e2e.browser.lab import PHONE, warning_in
from tests.support.daemon import running_daemon
from tests.support.logs import GPF_LOG
from tests.support.waiting import wait_until

LONG_RELEASE = "6.13.0-rc4-next-20250101-syzkaller-00123-g0123456789ab-with-a-long-local-version"


def test_what_is_typed_into_one_menu_stays_out_of_the_others(tab, lab):
    other, bug = lab.crash("a"), lab.crash("b")
    tab.open(bug["url"])
    for menu, field, typed in [("merge", "bugs", other["id"]), ("note", "text", "Not saved yet")]:
        tab.click(f"#{menu} summary")
        tab.fill(f"#{menu} [name={field}]", typed)
        tab.type(Keys.ESCAPE)
    tab.decide("link", "Linked", url="https://bugs.example.org/7")
    tab.find("#remarks", "bugs.example.org")
    assert tab.all("#note textarea")[0].get_property("value") == "Not saved yet"
    tab.decide("mute", "Muted", for_="2 Hours")
    assert lab.states() == {"a": "open", "b": "muted"}
    tab.decide("delete", "Deleted")
    assert lab.states() == {"a": "open"}


def test_a_list_names_the_ticked_bugs_and_the_history_says_how_many_undo_changes(tab, lab):
    lab.crash("a", "b", "c")
    tab.open(lab.bugs_url)
    for name in "ac":
        tab.click(f"[aria-label='Select {lab.title(name)}']")
    tab.click("#resolve summary")
    assert tab.texts("#resolve .subjects li") == [lab.title("c"), lab.title("a")]
    tab.click("#resolve button")
    tab.find(".toolbar", "Select all")
    assert lab.states() == {"a": "resolved", "b": "open", "c": "resolved"}
    tab.click("#outcome a", lab.title("a"))
    tab.click("#history button", "Undo for all 2 bugs")
    tab.find("#outcome", "Undid")
    assert set(lab.states().values()) == {"open"}


def test_a_split_gives_each_bug_its_own_back_and_leads_to_it(tab, lab):
    other, bug = lab.crash("b"), lab.crash("a")
    tab.open(bug["url"])
    tab.decide("note", "Noted", text="Of a")
    tab.decide("merge", "Merged", bugs=other["id"][:7])
    tab.click(f"#titles li[id$={lab.prefix}_a] button")
    tab.click("#outcome a", lab.title("b"))
    tab.find(".crumbs", other["id"])
    assert [(lab.bug(name)["id"], lab.bug(name)["note"]) for name in "ab"] == [
        (bug["id"], "Of a"),
        (other["id"], None),
    ]


def test_a_note_keeps_the_keyboard_when_a_button_beside_it_goes(tab, lab):
    bug = lab.crash("a")
    lab.command("mute", bug["id"])
    tab.open(bug["url"])
    tab.click("#note summary")
    tab.fill("#note textarea", "Half a wo")
    lab.command("unmute", bug["id"])
    tab.until(lambda: not tab.all("#unmute"))
    tab.type("rd")
    tab.click("#note button")
    tab.find("#remarks", "Half a word")


def test_a_bug_that_came_back_is_not_called_fixed(tab, lab):
    bug = lab.crash("a")
    lab.command("resolve", bug["id"], "--fixed-in", "6.2")
    lab.crash("a", kernel="6.3.0")
    tab.open(bug["url"])
    tab.decide("mute", "Muted")
    assert "fixed" not in tab.find("#heading .meta", "muted").text


def test_one_targets_alerts_are_counted_and_resent_alone(tab, lab):
    lab.statuses["/picky"] = 400
    lab.crash("a", pool="storm")
    lab.crash("b", pool="dumped", console="other")
    wait_until(lambda: all(lab.refused(target) for target in ("picky", "dump")))
    tab.open(f"{lab.url}/deliveries?target=picky&state=refused")
    assert tab.texts("#tab-refused .count") == [str(len(tab.all("tbody tr")))]
    del lab.statuses["/picky"]
    tab.click("button", "Resend all refused to picky")
    wait_until(lambda: not lab.refused("picky"))
    assert lab.refused("dump")


def test_counts_keep_to_the_time_and_an_old_date_is_written_out(tab, lab, tmp_path):
    old = "".join(warning_in(f"{lab.prefix}_a", f"5.{minor}.0") for minor in range(4))
    dated = (f"2024-03-01T12:00:00Z db1 kernel: {line}\n" for line in old.splitlines())
    (log := tmp_path / "old.log").write_text("".join(dated))
    lab.command("import", log)
    bug = lab.crash("b", "b", "a")
    tab.open(f"{lab.bugs_url}&within=1h&sort=count")
    assert tab.texts("td.number:nth-child(4)") == ["2 of 2", "1 of 5"]
    tab.open(bug["url"])
    tab.find("#heading", "first seen 2024-03-01")
    tab.find("#kernels", "More kernels… First seen on 5.")


def test_a_half_typed_label_is_explained_beside_the_form(tab, lab):
    lab.crash("a")
    tab.open(f"{lab.url}/crashes?q={lab.prefix}")
    tab.fill("[name=label]", "poo")
    tab.find("#filters", "expected NAME=VALUE")
    assert tab.find("#status").text == "Live"
    tab.type("l=prod")
    tab.find("#rows", "No crashes match")
    tab.fill("[name=label]", "poo" + Keys.ENTER)
    tab.find("#filters", "expected NAME=VALUE")
    tab.open(f"{lab.url}/compare?old=6.1.195&new=6.1.195")
    tab.find("#verdict", "two different kernels")
    tab.find("button", "Compare")


def test_search_takes_a_pasted_frame_of_any_crash(tab, lab):
    lab.crash("b", "a")
    lab.print(warning_in(f"{lab.prefix}_a").replace("ksys_write", f"{lab.prefix}_deep"))
    wait_until(lambda: lab.bug("a")["count"] == 2)
    tab.open(f"{lab.url}/")
    tab.fill("[type=search]", f" {lab.prefix}_deep+0x22/0x30")
    tab.until(lambda: tab.texts(".title") == [lab.title("a")])


def test_an_import_leads_to_what_it_found_and_counts_a_grown_log_once(tab, lab, tmp_path):
    first, second = (warning_in(f"{lab.prefix}_a").encode() for _ in range(2))
    versions = [
        ("a.log", first),
        ("a.log", first + second),
        ("a.log.gz", gzip.compress(first + second)),
    ]
    for name, content in versions:
        (log := tmp_path / name).write_bytes(content)
        tab.open(f"{lab.url}/import")
        tab.find("[type=file]").send_keys(str(log))
        tab.click("button", "Import")
        tab.find("#outcome a", lab.title("a"))
    assert lab.bug("a")["count"] == 2


def test_what_is_not_known_is_not_green(tab, tmp_path):
    with running_daemon(GPF_LOG, tmp_path / "*.none", "--state", tmp_path) as daemon:
        tab.open(daemon.url)
        tab.find(".empty", "before it was first watched is skipped")
        tab.open(f"{daemon.url}/consoles")
        assert "up" not in tab.find("#finders .badge").get_attribute("class").split()


def test_a_restart_does_not_turn_a_silent_console_green(tab, tmp_path):
    (log := tmp_path / "board.log").touch()
    config = tmp_path / "oopswatch.toml"
    for limit in ("0.2s", "1h"):  # The second daemon cannot have noticed the silence itself.
        config.write_text(f'[[source]]\nsource = "{log}"\nexpect_output_every = "{limit}"\n')
        with running_daemon("--config", config, "--state", tmp_path / "state") as daemon:
            tab.open(f"{daemon.url}/consoles")
            tab.find("tbody .badge", "silent")


def test_a_label_goes_along_from_the_overview_to_its_bugs_and_to_a_comparison(tab, lab):
    for kernel in ("7.3.0", "7.4.0"):
        lab.crash("a", "a", kernel=kernel, pool=lab.prefix, console=kernel)
        lab.crash("a", kernel=kernel, console=kernel)
    overview = f"{lab.url}/overview?label=pool%3D{lab.prefix}&within=1h"
    tab.open(overview)
    tab.click("#rows .title", "7.4.0")
    tab.find("td.number", "2 of 6")
    tab.open(overview)
    for name, kernel in [("old", "7.3.0"), ("new", "7.4.0")]:
        Select(tab.find(f"[name={name}]")).select_by_visible_text(kernel)
    tab.click("button", "Compare")
    tab.find("#verdict")
    assert tab.texts(".rates td:nth-child(2)") == ["2", "2"]
    tab.click(".rates .title", "7.3.0")
    tab.find("td.number", "2 of 6")


def test_a_phone_needs_no_scrolling_sideways_and_a_message_hides_no_button(tab, lab):
    lab.crash("a", "b", "c", "d", "e", "f")
    bug = lab.crash("a", kernel=LONG_RELEASE)
    tab.resize(**PHONE)
    lists = (f"?subsystem={LONG_RELEASE}", "overview", "deliveries", "consoles", "crashes")
    for path in (*lists, f"compare?old=6.1.195&new={LONG_RELEASE}", f"bugs/{bug['id']}"):
        tab.open(f"{lab.url}/{path}")
        assert tab.run("return document.documentElement.scrollWidth") <= PHONE["width"], path
    tab.open(f"{lab.bugs_url}&state=all&limit=5")
    tab.click(".pick input")
    tab.decide("mute", "Muted")
    tab.run("scrollTo(0, document.body.scrollHeight)")
    button, message = (
        tab.run("return arguments[0].getBoundingClientRect()", tab.find(selector))
        for selector in ("[rel=next]", "#outcome")
    )
    assert button["bottom"] <= message["top"]

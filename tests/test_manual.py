"""The manual's examples work, and its links lead somewhere."""

import os
import re

import pytest

from oopswatch.cli import COMMANDS
from oopswatch.config import load_config
from tests.support.daemon import running_daemon
from tests.support.logs import GPF_LOG, ROOT, WARNING_LOG
from tests.support.manual import example
from tests.support.waiting import wait_until

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RACK = ("board-lab.md", "Watch the ports")
RECIPES = [
    RACK,
    ("ci.md", "Watch a pool of guests"),
    *(("sources.md", each) for each in ("libvirt", "Compute Engine")),
    *(("servers.md", each) for each in ("A central rsyslog", "netconsole")),
]


def prose(page):
    return re.sub(r"^```.*?^```$|`[^`\n]*\]\([^`\n]*`", "", page.read_text(), flags=re.S | re.M)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    broken = [
        f"{page.name}: {path}#{anchor}"
        for page in PAGES
        for path, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", prose(page))
        if not (target := page.parent / (path or page.name)).exists()
        or (anchor and anchor not in anchors(target))
    ]
    assert not broken


def test_every_page_and_command_is_listed():
    readme, commands = PAGES[0].read_text(), (ROOT / "docs" / "commands.md").read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
    assert [name for name in COMMANDS if f"`{name}`" not in commands] == []


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_recipe_is_a_valid_configuration(recipe, tmp_path):
    (tmp_path / "o.toml").write_text(example(*recipe, "toml"))
    assert len(load_config(tmp_path / "o.toml").sources) == 1


def test_the_rack_recipe_follows_a_board_that_is_replugged(tmp_path):
    settings = re.sub("/(dev|run)/", f"{tmp_path}/", example(*RACK, "toml"))
    (tmp_path / "o.toml").write_text(settings)
    link, shared = tmp_path / "rack" / "rock5b", tmp_path / "oopswatch" / "rock5b.sock"
    link.parent.mkdir()
    shared.parent.mkdir()

    def plug_in_and_crash(log, bugs_after):
        board, port = os.openpty()
        link.symlink_to(os.ttyname(port))
        wait_until(lambda: daemon.metric("oopswatch_sources", state="up") == 2)
        os.write(board, log.read_bytes())
        wait_until(lambda: len(daemon.log("new bug")) == bugs_after)
        assert shared.is_socket()
        link.unlink()
        os.close(board)
        os.close(port)
        wait_until(lambda: daemon.metric("oopswatch_sources", state="up") < 2)

    with running_daemon("--config", tmp_path / "o.toml") as daemon:
        plug_in_and_crash(GPF_LOG, 1)
        plug_in_and_crash(WARNING_LOG, 2)
        assert {record["console"] for record in daemon.log("new bug")} == {"rock5b"}

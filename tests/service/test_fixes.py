"""A daemon that is given a kernel's git history."""

import urllib.request

from oopswatch.fixes import releases_with
from tests.support.cli import json_lines, oopswatch
from tests.support.daemon import running_daemon
from tests.support.histories import History, fix_quoting, gizmo_bug
from tests.support.inbox import webhook_inbox
from tests.support.waiting import wait_until


def test_the_alert_and_the_page_name_a_likely_fix_which_then_resolves_the_bug(tmp_path):
    history = History(tmp_path / "linux")
    fix = history.commit(fix_quoting(gizmo_bug()), tag="v6.2")
    (config := tmp_path / "config.toml").write_text(f'tree = "{history.path}"\n')
    (log := tmp_path / "vm.log").touch()
    with webhook_inbox() as inbox:
        arguments = (log, "--from-start", "--config", config, "--webhook", inbox.url)
        with running_daemon(*arguments) as daemon:
            wait_until(lambda: releases_with(history.path, fix)[1])
            log.write_text(gizmo_bug())
            [alert] = wait_until(lambda: inbox.alerts)
            assert (alert["likely_fix"]["commit"], alert["likely_fix"]["releases"]) == (
                fix,
                ["v6.2"],
            )
            bug = alert["bug"]["id"]
            with urllib.request.urlopen(f"{daemon.url}/bugs/{bug}") as page:
                assert "drop the last reference once" in page.read().decode()

        assert oopswatch("resolve", bug, "--fixed-in", fix[:10], "--config", config).exit_code == 0
        history.backport(fix, "v6.1", "v6.1.2")
        with running_daemon(*arguments):
            wait_until(lambda: has_backport(config))
            with log.open("a") as file:
                file.write(gizmo_bug(kernel="6.1.1") + gizmo_bug(kernel="6.1.2"))
            wait_until(lambda: len(inbox.alerts) > 1)
    assert [(each["event"], each["crash"]["kernel"]) for each in inbox.alerts[1:]] == [
        ("bug.returned", "6.1.2")
    ]


def has_backport(config):
    [bug] = json_lines(oopswatch("bugs", "--format", "json", "--config", config).stdout)
    return "v6.1.2" in str(bug)

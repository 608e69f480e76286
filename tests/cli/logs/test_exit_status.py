"""No false green from `oopswatch run`, and no wrong answer to `git bisect run`."""

import os
import subprocess
from xml.etree import ElementTree

import pytest

from tests.cli.logs.consoles import BOOT, PANIC, gpf, kasan, saved
from tests.support.cli import oopswatch
from tests.support.daemon import FROM_CHECKOUT
from tests.support.reports import warning_text

TITLE = "general protection fault in get"
DONE = "tests done\n"


@pytest.fixture
def run(tmp_path, capfd):
    """Runs a guest that prints `console` and then runs `script`. Gives the status and the notes."""

    def run(console, *options, script=""):
        (tmp_path / "console").write_text(console)
        guest = ("sh", "-c", f"cd '{tmp_path}'; cat console; {script}")
        result = oopswatch("run", "--junit", tmp_path / "xml", *options, "--", *guest)
        return result.exit_code, result.stderr

    return run


def junit_results(folder):
    (suite,) = ElementTree.parse(folder / "xml").getroot()
    return {case.get("name"): case[0].tag if len(case) else None for case in suite}


def test_each_expected_line_must_show(run, tmp_path):
    console = f"{BOOT}\x1b[32mtests\x1b[0m done\r\nlogin:"
    assert run(console, "--expect", "^tests done$", "--expect", "login:")[0] == 0
    status, notes = run(console, "--expect", "done", "--expect", "all passed")
    assert (status, notes.count("never showed: all passed")) == (1, 1)
    assert junit_results(tmp_path) == {
        "command": None,
        "expect done": None,
        "expect all passed": "failure",
    }


def test_a_timeout_fails_though_the_guest_exits_with_0_and_shows_its_last_lines(run, tmp_path):
    script = "trap 'exit 0' TERM; sleep 600 & wait"
    status, notes = run(f"{BOOT}waiting for eth0", "--timeout", "1s", script=script)
    assert status == 1
    assert "timed out" in notes
    assert "  | waiting for eth0\n" in notes
    assert "waiting for eth0" in ElementTree.parse(tmp_path / "xml").find(".//error").text


@pytest.mark.parametrize(
    ("options", "status", "result"),
    [
        ((), 0, "skipped"),
        (("--fail-on", "warning"), 1, "failure"),
        (("--fail-on", "warning", "--allow-quiet"), 0, "skipped"),
        (("--only", TITLE), 125, "failure"),
        (("--only", TITLE, "--allow-quiet"), 0, "skipped"),
    ],
)
def test_a_run_that_shows_no_boot_cannot_vouch_for_its_kernel(
    run, tmp_path, options, status, result
):
    found, notes = run(f"{DONE}[    2.500000] reboot: Power down\n", "--expect", "done", *options)
    assert (found, junit_results(tmp_path)["kernel output"]) == (status, result)
    assert all(word in notes for word in ("console=", "quiet"))


def test_stopping_a_guest_at_a_crash_fails_though_it_exits_with_0(run):
    script = "trap 'exit 0' TERM; sleep 600 & wait"
    assert run(BOOT + gpf("get") + PANIC, "--stop-on-crash", script=script)[0] == 1


def test_the_console_is_kept_on_request(run, tmp_path):
    run(BOOT + gpf("get"), "--log", tmp_path / "out" / "log")
    assert (tmp_path / "out" / "log").read_text() == BOOT + gpf("get")


def test_two_crashes_that_start_on_one_line_are_both_kept(run):
    _, notes = run(
        "[   10.000001] BUG: Bad rss-counter state mm:ffff8880 type:MM_ANONPAGES val:1"
        "[   10.000009] BUG: workqueue lockup - pool cpus=0 node=0 nice=0 stuck for 40s!\n"
    )
    assert "2 crashes from sh" in notes


@pytest.mark.parametrize(
    ("console", "options", "script", "status"),
    [
        pytest.param(BOOT + gpf("get"), (), "exit 3", 1, id="the bug"),
        pytest.param(BOOT + gpf("get"), (), "sleep 600", 1, id="the bug, then a hang"),
        pytest.param(BOOT + kasan("get"), (), "", 1, id="another symptom"),
        pytest.param(BOOT, (), "", 0, id="clean"),
        pytest.param(BOOT + warning_text("other") + DONE, ("--expect", "done"), "", 0, id="a WARN"),
        pytest.param(BOOT + gpf("get").partition("RIP")[0], (), "", 125, id="cut off"),
        pytest.param(BOOT, ("--expect", "done"), "", 125, id="ended early"),
        pytest.param(BOOT + gpf("other") + PANIC, (), "", 125, id="another panic"),
        pytest.param(BOOT, ("--timeout", "0.3s"), "sleep 600", 125, id="timeout"),
        pytest.param("make: *** Error 1\n", (), "exit 2", 125, id="build failure"),
        pytest.param("Booting from ROM..\n", (), "", 125, id="no boot"),
        pytest.param(BOOT, (), "kill -SEGV $$", 125, id="QEMU died"),
    ],
)
def test_only_answers_for_one_bug(run, console, options, script, status):
    assert run(console, "--only", TITLE, *options, script=script)[0] == status


def test_a_saved_record_matches_another_symptom(run, tmp_path):
    (tmp_path / "crash.json").write_text(saved(kasan("get")))
    assert run(BOOT + gpf("get"), "--only", tmp_path / "crash.json")[0] == 1


def test_a_guest_that_was_not_built_is_no_bad_commit():
    assert oopswatch("run", "--only", TITLE, "--", "./absent").exit_code == 125


@pytest.mark.parametrize(
    ("scripts", "only", "status", "runs"),
    [
        (["true", "exit 1", "cat crash", "true"], ("--only", TITLE), 1, 3),
        (["true", "true"], ("--only", TITLE), 0, 2),
        (["exit 1", "true"], ("--only", TITLE), 125, 2),
        (["true", "cat crash", "true"], ("--fail-on", "error"), 1, 2),
    ],
)
def test_repeat_runs_until_the_bug_shows(run, tmp_path, scripts, only, status, runs):
    (tmp_path / "crash").write_text(gpf("get"))
    (tmp_path / "scripts").write_text("".join(f"{script}\n" for script in scripts))
    script = "next=$(head -n 1 scripts); sed -i 1d scripts; eval $next"
    result = run(BOOT, *only, "--repeat", len(scripts), script=script)
    assert (result[0], f"in {runs} runs" in result[1]) == (status, True)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (("--expect", "("), "is no regular expression"),
        (("--timeout", "60"), "expected a duration, such as 90s"),
        (("--only", "absent.json"), "absent.json: No such file"),
        (("--only", ""), "expected a bug's title"),
        (("--only", "console"), "it has several"),
    ],
)
def test_bad_options_are_refused_before_the_run(run, monkeypatch, tmp_path, options, complaint):
    monkeypatch.chdir(tmp_path)
    status, notes = run(warning_text("a") + warning_text("b"), *options, script="touch ran")
    assert (status, complaint in notes, (tmp_path / "ran").exists()) == (2, True, False)


def test_git_bisect_blames_the_commit_with_the_bug_and_not_an_earlier_warn(tmp_path):
    def git(*arguments):
        identity = ("-c", "user.name=Test", "-c", "user.email=test@example.org")
        environment = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
        command = ["git", "-C", tmp_path, *identity, *arguments]
        return subprocess.check_output(command, env=environment, text=True)

    noisy = BOOT + warning_text("other")
    history = {
        "start": BOOT + DONE,
        "add a WARN": noisy + DONE,
        "break the boot": noisy + gpf("mount_root") + PANIC,
        "repair the boot": noisy + DONE,
        "add the bug": noisy + gpf("get") + DONE,
        "later": noisy + gpf("get") + PANIC,
    }
    git("init", "-q")
    for subject, console in history.items():
        (tmp_path / "console").write_text(console)
        git("add", "console")
        git("commit", "-qm", subject)
    git("bisect", "start", "HEAD", "HEAD~5")
    options = ("--only", TITLE, "--expect", "tests done")
    git("bisect", "run", *FROM_CHECKOUT, "run", *options, "--", "cat", "console")
    assert git("log", "-1", "--format=%s", "bisect/bad") == "add the bug\n"
    assert "# skip:" in git("bisect", "log")

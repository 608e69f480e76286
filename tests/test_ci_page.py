"""The CI jobs and the pytest fixture in the manual do what it says."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cli.logs.consoles import BOOT
from tests.support.daemon import running_daemon
from tests.support.manual import example
from tests.support.reports import warning_text
from tests.support.waiting import wait_until

PATH = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
TESTS = """
def test_quiet():
    pass

def test_warns():
    with open("console.log", "a") as console:
        console.write({warning!r})
"""


@pytest.mark.parametrize("job", ["A GitHub job", "A GitLab job"])
@pytest.mark.parametrize(("function", "status"), [("known", 0), ("other", 1)])
def test_a_job_fails_on_a_new_bug_and_keeps_its_results(tmp_path, job, function, status):
    [command] = re.findall(r"oopswatch run .*?\.sh", example("ci.md", job, "yaml"), re.DOTALL)
    console = f"{BOOT}{warning_text(function)}tests done\n"
    (tmp_path / "known-bugs.txt").write_text("WARNING in known\n")
    (tmp_path / "boot-and-test.sh").write_text(f"#!/bin/sh\ncat <<'END'\n{console}END\n")
    (tmp_path / "boot-and-test.sh").chmod(0o755)
    line = ["sh", "-c", " ".join(command.split())]
    done = subprocess.run(line, cwd=tmp_path, env=os.environ | {"PATH": PATH}, check=False)
    assert done.returncode == status
    assert (tmp_path / "results" / "console.log").read_text() == console
    assert ("<failure" in (tmp_path / "results" / "kernel.xml").read_text()) == bool(status)


def test_the_fixture_blames_the_test_during_which_the_board_crashed(tmp_path):
    fixture = example("board-lab.md", "Fail a test when its board crashes", "python")
    (tmp_path / "conftest.py").write_text(fixture)
    (tmp_path / "test_board.py").write_text(TESTS.format(warning=warning_text("f")))
    (tmp_path / "console.log").write_text(BOOT)
    config = tmp_path / "oopswatch.toml"
    config.write_text('state = "state"\n[[source]]\nname = "rock5b"\nsource = "console.log"\n')
    environment = os.environ | {"PATH": PATH, "OOPSWATCH_CONFIG": str(config)}
    with running_daemon("--config", config, cwd=tmp_path) as daemon:
        wait_until(lambda: daemon.metric("oopswatch_sources", state="up"))
        command = [sys.executable, "-m", "pytest", "-q"]
        output = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False
        ).stdout
    assert re.findall(r"ERROR \S+::(\w+)", output) == ["test_warns"]
    assert "WARNING in f" in output

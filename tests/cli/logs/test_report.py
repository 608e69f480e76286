import pytest

from oopswatch import parse
from tests.cli.logs.consoles import gpf, on_log, warning
from tests.support.cli import oopswatch
from tests.support.stores import open_store, put

LOG = warning("noisy") + gpf("get") * 2 + gpf("put")


def report(*options, log=LOG):
    return on_log(log, "report", *options)


def test_a_logs_first_severe_bug_is_reported_and_the_others_are_named():
    result = report()
    assert "\nSubject: [BUG] general protection fault in get\n" in result.stdout
    assert "2 times on 1 console" in result.stdout
    assert result.stderr.endswith(": WARNING in noisy, general protection fault in put\n")


def test_title_chooses_another_bug():
    result = report("--title", "noisy", "--format", "markdown")
    assert result.stdout.startswith("# `[BUG] WARNING in noisy`\n")
    assert result.stderr == ""


async def test_a_stored_bug_is_reported_by_the_start_of_its_id(tmp_path):
    async with open_store(tmp_path) as store:
        for console in ("vm1", "vm2"):
            stored = await put(store, *parse(gpf("get"), console))
    mail = oopswatch("report", "--state", tmp_path, stored.bug.id[:6]).stdout
    assert "2 times on 2 consoles" in mail
    assert all(text in mail for text in ("vm1", "vm2", "RIP: 0010:get+0x1/0x20"))


@pytest.mark.parametrize(
    ("options", "log", "complaint"),
    [
        ((), "all is well\n", "there is no crash in "),
        (("--title", "absent"), LOG, "has 'absent' in its title"),
        (("--tree", "/"), LOG, "/ is not a kernel source tree"),
        (("--vmlinux", "absent"), LOG, "absent: No such file"),
    ],
    ids=["no crash", "title", "tree", "vmlinux"],
)
def test_bad_input_is_refused(options, log, complaint):
    result = report(*options, log=log)
    assert (result.exit_code, result.stdout) == (2, "")
    assert complaint in result.stderr

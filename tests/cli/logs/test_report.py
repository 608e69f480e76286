import pytest

from oopswatch import parse
from tests.cli.logs.consoles import gpf, on_log
from tests.support import histories
from tests.support.cli import oopswatch
from tests.support.reports import warning_text
from tests.support.stores import open_store, put

LOG = warning_text("noisy") + gpf("get") * 2 + gpf("put")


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
        (("--map", __file__), LOG, __file__),
        (("--vmlinux", "absent"), LOG, "absent: No such file"),
    ],
    ids=["no crash", "title", "tree", "map", "vmlinux"],
)
def test_bad_input_is_refused(options, log, complaint):
    result = report(*options, log=log)
    assert (result.exit_code, result.stdout) == (2, "")
    assert complaint in result.stderr


def test_the_trees_own_script_names_the_people_for_the_blamed_file(tmp_path):
    for name in ("MAINTAINERS", "fs/a.c", "scripts/get_maintainer.pl"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "scripts/get_maintainer.pl").write_text(
        'die "wrong file" unless -f $ARGV[-1] && $ARGV[-1] eq "./fs/a.c";'
        'print grep(/^--no-l$/, @ARGV) ? "A B <ab\\@example.org>\\n" : "fs\\@example.org\\n";'
    )
    log = gpf("get").replace("get+0x1/0x20", "get+0x1/0x20 /build/linux/fs/a.c:9")
    assert report("--tree", tmp_path, log=log).stdout.startswith(
        "To: A B <ab@example.org>\nCc: fs@example.org, linux-kernel@vger.kernel.org\n"
    )


def test_the_subsystem_and_its_list_come_from_the_kernel_map(tmp_path):
    (tree := tmp_path / "linux" / "acme").mkdir(parents=True)
    (tree / "port.c").write_text("int acme_get(void)\n{\n\treturn 0;\n}\n")
    (tree.parent / "MAINTAINERS").write_text("ACME DRIVER\nL:\tacme@example.org\nF:\tacme/\n")
    oopswatch("index", tree.parent, "-o", tmp_path / "map")
    mail = report("--map", tmp_path / "map", log=gpf("acme_get")).stdout
    assert mail.startswith("To: acme@example.org\nCc: linux-kernel@vger.kernel.org\n")
    assert "ACME DRIVER\nFile:         acme/port.c\n" in mail


def test_a_hardware_fault_is_said_to_be_no_matter_for_upstream():
    log = (
        "{1}[Hardware Error]: Hardware error from APEI Generic Hardware Error Source: 4\n"
        "{1}[Hardware Error]: event severity: fatal\n"
    )
    assert "a fault of the hardware" in report(log=log).stderr


def test_it_takes_a_config_a_reproducer_and_a_bisected_commit_and_names_a_fix(tmp_path):
    history = histories.History(tmp_path / "linux")
    bad = history.commit("gizmo: count references")
    fix = history.commit(histories.fix_quoting(histories.gizmo_bug()), tag="v6.2")
    (config := tmp_path / "config").write_bytes(b"\xef\xbb\xbfCONFIG_A=y\r\nCONFIG_B=m\r\n")
    options = ("--kernel-config", config, "--reproducer", "https://example.org/repro.c")
    mail = report("--tree", history.path, *options, "--bisected", bad, log=histories.gizmo_bug())
    for expected in (
        "Subject: [REGRESSION] WARNING in gizmo_release",
        f'{bad[:12]} ("gizmo: count references")',
        f"#regzbot introduced: {bad[:12]}\n",
        f'{fix[:12]} ("gizmo: drop the last reference once"), in v6.2',
        "Reproducer:\n\nhttps://example.org/repro.c\n",
        "Kernel configuration:\n\nCONFIG_A=y\nCONFIG_B=m\n",
    ):
        assert expected in mail.stdout


@pytest.mark.parametrize(
    ("data", "complaint"),
    [(b"\x1f\x8b\x08", "not UTF-8"), (b"a" * 500_000, "over 400,000")],
    ids=["packed", "large"],
)
def test_a_file_that_cannot_be_mailed_is_refused(tmp_path, data, complaint):
    (file := tmp_path / "file").write_bytes(data)
    result = report("--reproducer", file)
    assert (result.exit_code, complaint in result.stderr) == (2, True)

import subprocess
from dataclasses import replace
from email import message_from_string, policy

import pytest

from oopswatch import parse
from oopswatch.kernel import Suspect, upgraded
from oopswatch.symbols.rewrite import unlocated_frames, with_locations
from oopswatch.symbols.tools import SourceLine
from oopswatch.upstream import Seen, upstream_report
from oopswatch.upstream.maintainers import Recipients
from tests.cli.logs.consoles import gpf

[CRASH] = parse(gpf("acme_get"))


def test_the_body_says_what_ran_and_how_often_it_crashed():
    crash = replace(CRASH, compiler="gcc 12", command_line="console=ttyS0", test="generic/475")
    seen = Seen(
        9, 2, ["vm1", "vm2"], ["6.1.0", "6.2.0"], ["generic/001"], "2026-03-01T1", "2026-03-04T2"
    )
    facts = upstream_report(crash, seen).body.partition("Kernel:")[2].partition("\n\n")[0]
    assert [" ".join(line.split()) for line in facts.splitlines()] == [
        "6.1.0 #1",
        "Architecture: x86_64",
        "Compiler: gcc 12",
        "Command line: console=ttyS0",
        "Taint: not tainted",
        "Test: generic/475, generic/001",
        "Seen: 9 times on 2 consoles, from 2026-03-01 to 2026-03-04",
        "Seen on: vm1, vm2",
        "Also seen in: 6.2.0",
    ]


def test_the_report_gains_source_lines_and_inlined_frames():
    chains = {
        frame: (SourceLine("inner", "a.h", 1), SourceLine(frame.function, "b.c", 2))
        for frame in unlocated_frames(CRASH)
    }
    stack, report = upstream_report(with_locations(CRASH, chains)).body.split("Report:")
    assert "frame:\n\n inner a.h:1 [inline]\n acme_get+0x1/0x20 b.c:2\n" in stack
    assert "RIP: 0010:inner a.h:1 [inline]\nRIP: 0010:acme_get+0x1/0x20 b.c:2\n" in report
    assert " <TASK>\n inner a.h:1 [inline]\n vfs_write+0x9/0x40 b.c:2\n" in report
    assert [crash.title for crash in parse(report)] == [CRASH.title]


def test_people_are_addressed_and_lists_get_a_copy():
    report = upstream_report(
        CRASH, maintainers=Recipients(["Zoë <z@example.org>"], ["fs@example.org"])
    )
    mail = message_from_string(report.as_mail(), policy=policy.default)
    assert mail["To"] == "Zoë <z@example.org>"
    assert mail["Cc"] == "fs@example.org, linux-kernel@vger.kernel.org"


def test_console_text_adds_no_header_recipient_or_patch(tmp_path):
    lines = "Cc: a@example.org\nAcked-by: b@example.org\n---\ndiff --git a b\n```\n\x1b[2Jend\n"
    report = upstream_report(replace(CRASH, title="x\nBcc: c@example.org", report=lines))
    command = ["git", "mailinfo", "-k", tmp_path / "body", tmp_path / "patch"]
    headers = subprocess.check_output(command, input=report.as_mail(), text=True)
    assert headers.strip() == r"Subject: [BUG] x\nBcc: c@example.org"
    assert (tmp_path / "body").read_text() == report.body
    assert "\n Cc: a@example.org\n Acked-by: b@example.org\n" in report.body
    assert report.markdown.endswith("\n```\n\\x1b[2Jend\n````\n")


def test_a_crash_that_was_stored_without_its_file_still_goes_to_its_list():
    [crash] = parse(gpf("ext4_dirty_folio"))
    report = upstream_report(upgraded(replace(crash, file=None, symptom=None)))
    assert report.to == ("linux-ext4@vger.kernel.org",)


def test_a_crash_that_blames_no_function_goes_to_no_subsystem():
    [crash] = parse(gpf("ext4_dirty_folio"))
    report = upstream_report(replace(crash, function=None, file=None, subsystem=None, suspects=()))
    assert (report.to, report.cc) == (("linux-kernel@vger.kernel.org",), ())


def test_the_first_suspects_lists_come_before_those_of_the_code_that_noticed():
    [crash] = parse(gpf("ext4_dirty_folio"))
    suspect = Suspect("igb_remove", file="drivers/net/ethernet/intel/igb/igb_main.c")
    report = upstream_report(replace(crash, suspects=(suspect,)))
    assert report.to == (
        "intel-wired-lan@lists.osuosl.org",
        "netdev@vger.kernel.org",
        "linux-ext4@vger.kernel.org",
    )


@pytest.mark.parametrize(
    ("facts", "words", "is_addressed"),
    [
        ({"suspects": (Suspect("f", "zfs"),), "out_of_tree": ("zfs",)}, "zfs, is not part", False),
        ({"out_of_tree": ("nvidia",)}, "also shows without them", True),
        ({"kernel": "6.1.0-21-amd64"}, "Debian built this kernel", True),
        ({"kernel": "6.8.0-31-generic"}, "(ubuntu-bug linux)", True),
        ({"kernel": "5.14.0-427.el9.x86_64"}, "your vendor's support", True),
        ({"per_machine": True}, "only if the hardware is sound", True),
        ({"per_machine": True, "hardware_fault": True}, "its vendor", False),
    ],
)
def test_it_says_who_should_get_it_instead(facts, words, is_addressed):
    report = upstream_report(replace(CRASH, **facts))
    assert words in " ".join(report.body.split())
    assert bool(report.to or report.cc) == is_addressed


def test_no_local_folder_is_named():
    report = upstream_report(CRASH, Seen(console_names=["import:/home/me/acme-secret/vm1.log"]))
    assert "vm1.log" in report.body
    assert "acme-secret" not in report.body
